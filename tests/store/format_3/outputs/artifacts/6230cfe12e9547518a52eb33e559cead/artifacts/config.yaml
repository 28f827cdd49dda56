seed: 0
objective:
  name: least_squares
  _target_: gdexp.LeastSquares
  reduction: mean
  l2: 0.0
  l1: 0.0
optimizer:
  name: batch
  _target_: gdexp.Batch
  tol: 0.0001
  stop: step
  max_iter: 100000
  max_epochs: auto
  init: auto
  lr: auto
  schedule: constant
dataset:
  name: file
  _target_: gdexp.data.datasets.File
  path: a.csv
  header: auto
  decimal: auto
  encoding: auto
  sheet: null
  na_values: null
  intercept: true
  degree: 1
  standardize: true
  test_fraction: 0.0
  seed: 0
  drop_counters: true
  drop_sums: true
  target: null
  features: null
  exclude: null
  categorical: null
  positive: null
