"""Comparing the recorded runs of a sweep. It runs nothing, and reads only their metrics and tags.

record.py      `Run`: one run as it is recorded.
labels.py      Short names for runs, made of the keys that vary among them.
wins.py        When one setting has beaten another.
comparison.py  Which optimizer is best on one problem.
overall.py     How each optimizer does across many problems.
held_out.py    The mean of held-out scores, and its standard error.
choice.py      Which model to choose by them.
"""
