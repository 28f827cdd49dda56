# @package _global_
# Generated problems that vary conditioning, noise, sparsity and loss.
# Each loss keeps to dense or to sparse rows, since every pairing is compiled apart.
# +optimizer=mine adds your method.
report:
  write: true
  accuracy: 1.0e-6 # one level for all

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: >-
        generated/well_conditioned, generated/ill_conditioned, generated/noiseless,
        generated/noisy, generated/many_features, generated/huber, generated/huber_ill_conditioned,
        generated/logistic, generated/logistic_ill_conditioned, generated/logistic_separable,
        generated/sparse, generated/very_sparse
      seed: range(5) # before the methods, so that two cores compile and tune different ones
      optimizer: batch,sgd,saga,lbfgs
      optimizer.lr: tune
      optimizer.max_epochs: 100
