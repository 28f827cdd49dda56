# @package _global_
# SGD gets most of the way before batch descent has made one step, and then stays noisy.
report:
  write: true

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      optimizer: batch,sgd
      optimizer.schedule: constant
      optimizer.max_epochs: 80
      optimizer.tol: 1e-4
      dataset.n_samples: 300000
      dataset.noise: 1.0
