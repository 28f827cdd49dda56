defaults:
  - /common/design@_here_
  - _self_

_target_: gdexp.data.datasets.File
path: null # delimited text (also gzipped), xlsx, Parquet or LIBSVM
target: null # a name, or a position from 0; null is the last column
features: null # a list of columns; null is all the usable ones
exclude: null # columns to leave out
categorical: null # numeric codes to turn into indicator columns
na_values: null # cells that mean missing, beside empty, NA and ?
header: auto # true, false, or the number of the header's row
decimal: auto # point or comma
encoding: auto # such as gbk or cp1252
sheet: null # a workbook's sheet, by name or position
