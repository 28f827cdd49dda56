defaults:
  - /common/descent@_here_
  - _self_

_target_: gdexp.Momentum
beta: 0.9 # share of the velocity that each step keeps
batch_size: null # rows in each update; null is all of them
shuffle: true # when sampling, a new row order in each epoch
