# @package _global_
# η from far too small to past the limit: slow, fast, divergent.
report:
  write: true

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      optimizer.lr: 0.0001,0.001,0.01,0.03,0.1,0.17,0.198,0.21
      optimizer.max_iter: 20000
