"""What to try next, in words and as overrides of the run's config.

remedies.py   One function for each kind of trouble, which `judge.py` calls.
pace.py       How many steps a run that is on its way still needs.
approach.py   Another method or other coordinates, where more steps would not do.
starts.py     Another start, where the lowest minimum is out of reach.
outside.py    What can be done for an outside solver, which has a loop of its own.
overrides.py  The overrides that advice is made of, and how they are put into words.

Advice *helps* if the run that it describes converges, or at least halves the gap. A constant here
that cites no theory is a rule of thumb with that aim. The audit (docs/trust.md) follows the advice
on thousands of problems, so run it after changing one.
"""
