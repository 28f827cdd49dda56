# @package _global_
# Least squares in which the noise is about as large as the signal.
defaults:
  - /dataset/synthetic@dataset
  - _self_
  - override /objective: least_squares

dataset:
  n_samples: 400
  condition: 100
  noise: 20
