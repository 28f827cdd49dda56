# @package _global_
# A line that separates two classes, and the side on which a new point falls.
report:
  write: true

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: blobs
      objective: logistic
      report.point: "[1.0,0.5]"
