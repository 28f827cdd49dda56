# Keys of the optimizers that have a learning rate.
defaults:
  - /common/iterative@_here_
  - _self_

lr: auto # η; auto is safe on any data, and tune finds the best. batch and momentum also take optimal
schedule: auto # constant, inverse_time, inverse_sqrt, linear or cosine; auto keeps a numeric η constant
decay: 0.1 # inverse_time divides η by 1 + decay · epochs, and inverse_sqrt by the root of that
warmup: 0 # updates over which η rises in a straight line, before the schedule begins
