# @package _global_
# Least squares with a condition number of 10.
defaults:
  - /dataset/synthetic@dataset
  - _self_
  - override /objective: least_squares

dataset:
  n_samples: 400
  condition: 10
