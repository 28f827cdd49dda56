# Steps scaled by the sum of the squared gradients.
defaults:
  - /common/descent@_here_
  - _self_

_target_: gdexp.AdaGrad
eps: 1.0e-8 # added to the root of that sum
batch_size: null # rows in each update; null is all of them
shuffle: true # when sampling, a new row order in each epoch
