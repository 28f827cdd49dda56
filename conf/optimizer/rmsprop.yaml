# Steps scaled by a running mean of the squared gradients.
defaults:
  - /common/descent@_here_
  - _self_

_target_: gdexp.RMSProp
rho: 0.99 # memory of that mean
eps: 1.0e-8 # added to its root
batch_size: null # rows in each update; null is all of them
shuffle: true # when sampling, a new row order in each epoch
