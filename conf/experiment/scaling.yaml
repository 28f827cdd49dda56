# @package _global_
# Measured time as rows and features grow. The iterative methods get 20 passes each.
report:
  write: true

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset.n_samples: 20000,60000,200000
      dataset.n_features: 10,30,100,300
      optimizer: analytic,batch,sgd
      optimizer.max_epochs: 20
      optimizer.tol: 0
      tracking.reuse: false # a time from another day is no measurement
      workers: 1 # runs must not compete for the cores
