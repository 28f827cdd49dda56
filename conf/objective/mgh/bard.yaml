# Problem 8 of Moré, Garbow and Hillstrom (1981): Bard. 8 - |8 - i| is the smaller of i and 16 - i.
_target_: gdexp.Formula
f: >-
  sum(i=1..15,
  y=(0.14, 0.18, 0.22, 0.25, 0.29, 0.32, 0.35, 0.39, 0.37, 0.58, 0.73, 0.96, 1.34, 2.10, 4.39),
  (y - x1 - i/((16 - i) x2 + (8 - |8 - i|) x3))^2)
start: [1, 1, 1]
minimum: 8.21487e-3
