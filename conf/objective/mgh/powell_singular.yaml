# Problem 13 of Moré, Garbow and Hillstrom (1981): Powell's singular function.
_target_: gdexp.Formula
f: (x1 + 10 x2)^2 + 5(x3 - x4)^2 + (x2 - 2 x3)^4 + 10(x1 - x4)^4
start: [3, -1, 0, 1]
minimum: 0
minimizer: [0, 0, 0, 0]
