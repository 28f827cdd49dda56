# 442 patients and 10 measurements: Efron, Hastie, Johnstone and Tibshirani (2004).
defaults:
  - /common/design@_here_
  - _self_

_target_: gdexp.data.datasets.Diabetes
