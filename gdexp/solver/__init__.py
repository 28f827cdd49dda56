"""One run from its settings to its outcome: it tunes η, descends, and asks for the verdict.

solve.py   `solve`, which does all of that and reports the result in the user's units.
tune.py    The search behind `lr=tune`: which η to try next, and for how long.
trials.py  Runs its rounds, and keeps what they have shown.
"""
