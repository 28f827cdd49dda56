_target_: gdexp.Logistic
reduction: mean # mean or sum over the rows
l2: 0.0 # adds (l2/2)·‖θ‖², the intercept left out
