# Problem 4 of Moré, Garbow and Hillstrom (1981): Brown's badly scaled function.
_target_: gdexp.Formula
f: (x1 - 1e6)^2 + (x2 - 2e-6)^2 + (x1 x2 - 2)^2
start: [1, 1]
minimum: 0
minimizer: [1.0e+6, 2.0e-6]
