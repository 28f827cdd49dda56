# @package _global_
# Least squares with 100 columns and a condition number of 100.
defaults:
  - /dataset/synthetic@dataset
  - _self_
  - override /objective: least_squares

dataset:
  n_samples: 400
  n_features: 100
  condition: 100
