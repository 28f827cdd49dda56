defaults:
  - /common/row_loss@_here_
  - _self_

_target_: gdexp.Huber
delta: auto # where the loss turns linear, in the target's units; auto follows its spread
