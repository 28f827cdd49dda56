# Problem 14 of Moré, Garbow and Hillstrom (1981): Wood.
_target_: gdexp.Formula
f: >-
  100(x2 - x1^2)^2 + (1 - x1)^2 + 90(x4 - x3^2)^2 + (1 - x3)^2
  + 10(x2 + x4 - 2)^2 + (x2 - x4)^2/10
start: [-3, -1, -3, -1]
minimum: 0
minimizer: [1, 1, 1, 1]
