"""One run from its settings to its outcome: it tunes η, descends, and asks for the verdict.

solve.py       `solve`, which does all of that and reports the result in the user's units.
intervals.py   The ranges in which an optimizer's keys are searched.
search.py      The search through those ranges, and the level that it is for.
tune.py        The search behind `lr=tune`: which η to try next, and for how long.
noise_edge.py  Its last stage where sampling leaves a noise floor.
trials.py      Runs its rounds, and keeps what they have shown.
users_metrics.py  The curves of a plug-in's own metrics.
"""
