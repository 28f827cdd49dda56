# Keys of every dataset.
intercept: true # fit a constant term, first in θ
degree: 1 # add each numeric column's powers up to this
interactions: false # add their products up to that degree, too
standardize: true # descend on z-scores; θ and losses are still reported in your units
test_fraction: 0.0 # share of the rows held out for scoring
stratify: true # with classes, hold out that share of each
seed: 0 # for generated data and the test split
class_weight: null # balanced gives every class the same total weight
