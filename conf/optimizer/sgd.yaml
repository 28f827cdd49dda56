defaults:
  - /common/descent@_here_
  - _self_

_target_: gdexp.SGD
batch_size: 1 # rows in each update
shuffle: true # a new row order in each epoch; false is the file's order
average: false # report the mean of the iterates
