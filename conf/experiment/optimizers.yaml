# @package _global_
# Every method at its best η, from random starts, on one budget of passes.
report:
  write: true

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      optimizer: batch,sgd,momentum,nesterov,adam
      optimizer.lr: 0.0001,0.0003,0.001,0.003,0.01,0.015,0.03,0.1,0.3,1,3
      seed: range(3)
      optimizer.init: random
      optimizer.max_epochs: 300
      dataset.condition: 100
