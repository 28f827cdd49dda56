# L-BFGS with a Wolfe line search.
defaults:
  - /common/iterative@_here_
  - _self_

_target_: gdexp.LBFGS
memory: 10 # past steps that shape the next
