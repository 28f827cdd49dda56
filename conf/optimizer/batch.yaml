# θ ← θ − η·∇J. Its keys are in common/descent.yaml.
defaults:
  - /common/descent@_here_
  - _self_

_target_: gdexp.Batch
