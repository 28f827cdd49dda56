# @package _global_
# What each tolerance costs and buys, and where a loose one stops falsely.
report:
  write: true

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      optimizer.lr: 0.01
      optimizer.tol: 1e-1,1e-2,1e-3,1e-4,1e-6,1e-8,1e-10,1e-12
