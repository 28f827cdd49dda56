defaults:
  - /common/design@_here_
  - _self_

_target_: gdexp.data.datasets.Synthetic
n_samples: 1000 # rows
n_features: 10 # columns, the intercept aside
noise: 0.1 # standard deviation of the noise in y
condition: 10.0 # the Hessian has μ = 1 and L = condition
density: 1.0 # share of the entries that are not 0; below 1, rows are sparse and μ and L only rough
classes: false # true makes y two equal classes, by whether it lies above its median
standardize: false # z-scores would change that condition number
