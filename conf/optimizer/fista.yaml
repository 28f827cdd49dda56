# Accelerated proximal descent.
defaults:
  - /common/descent@_here_
  - _self_

_target_: gdexp.FISTA
restart: false # drop the momentum whenever it points uphill
