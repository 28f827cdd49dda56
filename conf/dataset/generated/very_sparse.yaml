# @package _global_
# Logistic regression on rows in which a hundredth of the entries are not 0.
defaults:
  - /dataset/synthetic@dataset
  - _self_
  - override /objective: logistic

dataset:
  n_samples: 400
  classes: true
  n_features: 300
  density: 0.01
  noise: 10
objective:
  l2: 0.01
