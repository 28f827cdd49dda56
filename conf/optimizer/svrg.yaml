# One row a step, corrected by a full gradient in each pass.
defaults:
  - /common/descent@_here_
  - _self_

_target_: gdexp.SVRG
