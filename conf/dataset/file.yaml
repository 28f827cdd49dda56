defaults:
  - /common/design@_here_
  - _self_

_target_: gdexp.data.datasets.File
path: null # delimited text or LIBSVM (also compressed), xlsx or Parquet
target: null # a name, or a position from 0; null is the last column
sample_weight: null # the column with each row's weight; a weight of 2 equals two such rows
features: null # a list of columns; null is all the usable ones
exclude: null # columns to leave out
categorical: null # numeric codes to turn into indicator columns
cross_categories: true # with interactions, multiply indicator columns too
drop_counters: true # leave out a column such as ID that only numbers the rows
drop_sums: true # leave out an unlabelled row that is the sum of the others
positive: null # the class whose probability is given; null is the later in sort order
na_values: null # cells that mean missing, beside empty ones, ? and NA among numbers
header: auto # true, false, or the number of the header's row
decimal: auto # point or comma
encoding: auto # such as gbk or cp1252
sheet: null # a workbook's sheet, by name or position
