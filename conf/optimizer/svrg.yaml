# A few rows a step, corrected by a full gradient in each pass.
defaults:
  - /common/descent@_here_
  - _self_

_target_: gdexp.SVRG
batch_size: 1 # rows in each update; lr=auto grows with it
