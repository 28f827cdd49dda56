# @package _global_
# 569 biopsies and 30 measurements: Wolberg, Street and Mangasarian (1995).
defaults:
  - /common/design@dataset
  - _self_
  - override /objective: logistic

dataset:
  _target_: gdexp.data.datasets.BreastCancer

objective:
  l2: 0.01 # the classes are separable, so without a penalty there is no optimum
