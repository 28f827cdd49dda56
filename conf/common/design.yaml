# Keys of every dataset.
intercept: true # fit a constant term, first in θ
degree: 1 # add each numeric column's powers up to this
interactions: false # add their products up to that degree, too
standardize: true # descend on z-scores; θ and losses are still reported in your units
test_fraction: 0.0 # share of the rows held out for scoring
folds: null # cross-validate in this many folds, such as 5
stratify: true # with classes, hold out the same share of each
seed: 0 # for generated data, the test split and the folds
class_weight: null # balanced gives every class the same total weight
