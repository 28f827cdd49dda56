# Problem 15 of Moré, Garbow and Hillstrom (1981): Kowalik and Osborne.
_target_: gdexp.Formula
f: >-
  sum(u=(4, 2, 1, 0.5, 0.25, 0.167, 0.125, 0.1, 0.0833, 0.0714, 0.0625),
  y=(0.1957, 0.1947, 0.1735, 0.1600, 0.0844, 0.0627, 0.0456, 0.0342, 0.0323, 0.0235, 0.0246),
  (y - x1 (u^2 + u x2)/(u^2 + u x3 + x4))^2)
start: [0.25, 0.39, 0.415, 0.39]
minimum: 3.07505e-4
