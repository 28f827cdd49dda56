# @package _global_
# 1,797 handwritten digits of 8 × 8 pixels: Alpaydin and Kaynak (1998).
defaults:
  - /common/design@dataset
  - _self_
  - override /objective: logistic

dataset:
  _target_: gdexp.data.datasets.Digits

objective:
  l2: 0.01 # the classes are separable, so without a penalty there is no optimum
