# @package _global_
# Huber's loss, which is linear for most rows at the start.
defaults:
  - /dataset/synthetic@dataset
  - _self_
  - override /objective: huber

dataset:
  n_samples: 400
  condition: 10
  noise: 1
objective:
  delta: 1
