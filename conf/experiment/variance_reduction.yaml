# @package _global_
# At one constant η, SGD comes to rest on its noise floor, and SAGA and SVRG go on to the optimum.
report:
  write: true

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      optimizer: sgd,saga,svrg
      optimizer.lr: 0.002
      seed: range(6)
      optimizer.max_epochs: 100
      dataset.noise: 1.0
