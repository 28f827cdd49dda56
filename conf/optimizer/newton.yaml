# Damped Newton.
defaults:
  - /common/iterative@_here_
  - _self_

_target_: gdexp.Newton
