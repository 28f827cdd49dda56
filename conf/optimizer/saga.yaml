# A few rows a step, corrected by the last gradient of every row.
defaults:
  - /common/descent@_here_
  - _self_

_target_: gdexp.SAGA
batch_size: 1 # rows in each update; lr=auto grows with it
