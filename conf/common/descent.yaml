# Keys of the optimizers that have a learning rate.
defaults:
  - /common/iterative@_here_
  - _self_

lr: auto # η; auto is safe on any data, and tune finds the best. batch and momentum also take optimal
schedule: auto # constant, inverse_time or cosine; auto keeps a numeric η constant
decay: 0.1 # for inverse_time: η / (1 + decay · epochs)
