# @package _global_
# Classic functions of Moré, Garbow and Hillstrom (1981). +optimizer=mine adds your method.
report:
  write: true
  accuracy: 1.0e-6 # one level for all, and finer than any of their local minima

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      objective: >-
        mgh/rosenbrock, mgh/freudenstein_roth, mgh/powell_badly_scaled, mgh/brown_badly_scaled,
        mgh/beale, mgh/jennrich_sampson, mgh/helical_valley, mgh/bard, mgh/gaussian, mgh/meyer,
        mgh/box_3d, mgh/powell_singular, mgh/wood, mgh/kowalik_osborne, mgh/brown_dennis,
        mgh/osborne_1, mgh/biggs_exp6
      optimizer: line_search,adam,cg,lbfgs,newton
      optimizer.lr: tune
      optimizer.max_epochs: 1000
