# Problem 1 of Moré, Garbow and Hillstrom (1981): Rosenbrock.
_target_: gdexp.Formula
f: 100(x2 - x1^2)^2 + (1 - x1)^2
start: [-1.2, 1]
minimum: 0
minimizer: [1, 1]
