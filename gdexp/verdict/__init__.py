"""Judging one finished run: its status, the reason for it, and what to try next.

`solver/solve.py` wraps a finished run in an `Evidence` and calls `judge`. The verdict reads a
method's `Dynamics` and what a loss's `Problem` declares, so a new method or a new loss needs no
edit here. Read the files in this order:

status.py          The ways in which a run can end.
evidence.py        `Evidence`: the facts about a run, such as whether it ended at the optimum.
judge.py           One test for each status. The first that fits gives the verdict.
curve.py           What the shape of the curve shows: growth, bouncing or progress.
noise.py           Whether it is sampling noise that holds the gap up.
rounding.py        Whether a typed θ is the optimum, to the digits that were typed.
advice/            The overrides that the reason recommends.
levels.py          The levels of accuracy that a run has reached, by which runs are ranked.
second_opinion.py  The check of θ* itself, which comes before all of these.

A run's *gap* is J(θ) − J*, its height above the optimum. Its *curve* is the gap over its steps. Its
*caps* are `max_iter` and `max_epochs`. Its *stop rule* compares a measure with `tol`.
"""
