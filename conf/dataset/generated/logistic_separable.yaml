# @package _global_
# Classes that a plane separates, so that only the penalty keeps θ* finite.
defaults:
  - /dataset/synthetic@dataset
  - _self_
  - override /objective: logistic

dataset:
  n_samples: 400
  classes: true
  density: 0.5
  condition: 10
  noise: 0
objective:
  l2: 0.001
