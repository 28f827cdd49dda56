# Conjugate gradients.
defaults:
  - /common/iterative@_here_
  - _self_

_target_: gdexp.CG
