# Gradient descent with backtracking.
defaults:
  - /common/iterative@_here_
  - _self_

_target_: gdexp.LineSearch
shrink: 0.5 # cuts a step that fails
sufficient: 0.3 # share of the promised fall that a step must deliver
