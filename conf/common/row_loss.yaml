# Keys of every loss over rows.
reduction: mean # mean or sum over the rows
l2: 0.0 # adds (l2/2)·‖θ‖², the intercept left out
l1: 0.0 # adds l1·‖θ‖₁ likewise, which sets some of θ to exactly 0
lower: null # the least that a coefficient may be, in your units; a number, or a list for each
upper: null # the most; the intercept has no bounds
