defaults:
  - /common/descent@_here_
  - _self_

_target_: gdexp.Adam
beta1: 0.9 # memory of the gradient's running mean
beta2: 0.999 # memory of its running square
eps: 1.0e-8 # added to the root of that square
batch_size: null # rows in each update; null is all of them
shuffle: true # when sampling, a new row order in each epoch
