# @package _global_
# The cost against the condition number κ: it grows as κ for batch descent, and as √κ with momentum.
report:
  write: true

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset.condition: 10,100,1000,10000
      dataset.n_features: 200 # with few, conjugate gradients would end in as few steps
      optimizer: batch,fista,cg
      optimizer.restart: true
      optimizer.max_iter: 1000000
