defaults:
  - /common/row_loss@_here_
  - _self_

_target_: gdexp.LeastSquares
