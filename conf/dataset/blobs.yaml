# Two overlapping classes in the plane.
defaults:
  - /common/design@_here_
  - _self_
  - override /objective@_global_.objective: logistic

_target_: gdexp.data.datasets.Blobs
n_samples: 200 # rows, half in each class
separation: 2.5 # distance between the centres, in standard deviations
standardize: false # the features are on one scale already
