# Problem 18 of Moré, Garbow and Hillstrom (1981): Biggs's EXP6, with 13 residuals.
_target_: gdexp.Formula
f: >-
  sum(i=1..13, (x3 exp(-i/10 x1) - x4 exp(-i/10 x2) + x6 exp(-i/10 x5)
  - (exp(-i/10) - 5 exp(-i) + 3 exp(-0.4i)))^2)
start: [1, 2, 1, 1, 1, 1]
minimum: 0
minimizer: [1, 10, 1, 5, 4, 3]
