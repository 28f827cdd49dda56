# @package _global_
# Logistic regression on classes that overlap widely.
defaults:
  - /dataset/synthetic@dataset
  - _self_
  - override /objective: logistic

dataset:
  n_samples: 400
  classes: true
  density: 0.5
  condition: 10
  noise: 10
