"""A user's loss of one row.

loss.py       `CustomLoss` wraps it as a `RowLoss`.
formulas.py   Its methods, in the form that kernels can call.
functions.py  The library functions that its compiled code gets.
survey.py     Its values at many targets and scores, which the next two read.
checks.py     Checking what it declares.
facts.py      Measuring what it does not declare.
"""
