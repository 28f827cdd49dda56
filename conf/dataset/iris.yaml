# @package _global_
# 150 flowers of three species, and 4 measurements: Fisher (1936).
defaults:
  - /common/design@dataset
  - _self_
  - override /objective: logistic

dataset:
  _target_: gdexp.data.datasets.Iris

objective:
  l2: 0.01 # one species is separable, so without a penalty there is no optimum
