_target_: gdexp.Logistic
reduction: mean # mean or sum over the rows
l2: 0.0 # adds (l2/2)·‖θ‖², the intercept left out
l1: 0.0 # adds l1·‖θ‖₁ likewise, which sets some of θ to exactly 0
