# Problem 9 of Moré, Garbow and Hillstrom (1981): the Gaussian function.
_target_: gdexp.Formula
f: >-
  sum(i=1..15,
  y=(0.0009, 0.0044, 0.0175, 0.0540, 0.1295, 0.2420, 0.3521, 0.3989,
  0.3521, 0.2420, 0.1295, 0.0540, 0.0175, 0.0044, 0.0009),
  (x1 exp(-x2 ((8 - i)/2 - x3)^2/2) - y)^2)
start: [0.4, 1, 0]
minimum: 1.12793e-8
