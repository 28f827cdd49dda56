# @package _global_
# On J = w²: smooth descent, damped oscillation and growing oscillation.
report:
  write: true

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      objective: parabola
      optimizer.lr: 0.1,0.8,1.05
      optimizer.max_iter: 100
