# @package _global_
# Every method at its tuned η, from random starts, on one budget of passes.
report:
  write: true

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      optimizer: batch,sgd,momentum,nesterov,adam,adagrad,rmsprop,fista,saga,svrg,line_search,cg,lbfgs,newton,coordinate
      optimizer.lr: tune
      seed: range(6)
      optimizer.init: random
      optimizer.max_epochs: 300
      dataset.condition: 100
