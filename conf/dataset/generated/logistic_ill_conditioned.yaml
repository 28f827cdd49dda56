# @package _global_
# Logistic regression on columns with a condition number of about 1,000.
defaults:
  - /dataset/synthetic@dataset
  - _self_
  - override /objective: logistic

dataset:
  n_samples: 400
  classes: true
  density: 0.5
  condition: 1000
  noise: 30
