# Cyclic coordinate descent.
defaults:
  - /common/iterative@_here_
  - _self_

_target_: gdexp.Coordinate
