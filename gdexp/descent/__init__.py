"""Setting a method up on a problem, and running it. This package passes no judgement.

plan.py       `Plan`: a method that is ready to run on one problem.
dynamics.py   `Dynamics`: how the method moves, and on which side of the stability limit η lies.
probing.py    Measuring a plug-in's dynamics, which a built-in method declares.
reruns.py     Running a method again with one thing changed, to explain how its run ended.
replay.py     Taking the same steps again, to look at a plug-in on the way.
outside.py    The warm-up, the clock and the ending of an outside solver's run.
rehearsal.py  Checking a plug-in's compiled steps against the interpreter.

Whatever runs a copy of a plug-in puts the global generators back, with `random_state.py`.
"""
