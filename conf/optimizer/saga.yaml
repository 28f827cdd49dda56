# One row a step, corrected by the last gradient of every row.
defaults:
  - /common/descent@_here_
  - _self_

_target_: gdexp.SAGA
