# @package _global_
# Logistic regression on columns with a condition number of 1,000.
defaults:
  - /dataset/synthetic@dataset
  - _self_
  - override /objective: logistic

dataset:
  classes: true
  condition: 1000
  noise: 30
