# @package _global_
# The start decides which minimum is found.
report:
  write: true

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      objective: double_well
      optimizer.init: -1.7,-0.3,0.2,0.5,1.6
      optimizer.lr: 0.02
