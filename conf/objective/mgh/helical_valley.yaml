# Problem 7 of Moré, Garbow and Hillstrom (1981): the helical valley. x1/|x1| adds half a turn where x1 < 0.
_target_: gdexp.Formula
f: >-
  100(x3 - 10(atan(x2/x1)/(2pi) + (1 - x1/|x1|)/4))^2
  + 100(sqrt(x1^2 + x2^2) - 1)^2 + x3^2
start: [-1, 0, 0]
minimum: 0
minimizer: [1, 0, 0]
