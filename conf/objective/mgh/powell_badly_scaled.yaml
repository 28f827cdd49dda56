# Problem 3 of Moré, Garbow and Hillstrom (1981): Powell's badly scaled function.
_target_: gdexp.Formula
f: (1e4 x1 x2 - 1)^2 + (exp(-x1) + exp(-x2) - 1.0001)^2
start: [0, 1]
minimum: 0
