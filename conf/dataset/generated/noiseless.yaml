# @package _global_
# Least squares that fits every row exactly, so that sampling adds no noise at θ*.
defaults:
  - /dataset/synthetic@dataset
  - _self_
  - override /objective: least_squares

dataset:
  n_samples: 400
  condition: 100
  noise: 0
