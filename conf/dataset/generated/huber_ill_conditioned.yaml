# @package _global_
# Huber's loss on columns with a condition number of 1,000.
defaults:
  - /dataset/synthetic@dataset
  - _self_
  - override /objective: huber

dataset:
  n_samples: 400
  condition: 1000
  noise: 1
objective:
  delta: 1
