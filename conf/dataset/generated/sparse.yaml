# @package _global_
# Logistic regression on rows in which a tenth of the entries are not 0.
defaults:
  - /dataset/synthetic@dataset
  - _self_
  - override /objective: logistic

dataset:
  n_samples: 400
  classes: true
  n_features: 100
  density: 0.1
  noise: 10
objective:
  l2: 0.01
