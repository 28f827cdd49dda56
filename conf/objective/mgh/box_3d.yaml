# Problem 12 of Moré, Garbow and Hillstrom (1981): Box's function of three variables, with 10 residuals.
_target_: gdexp.Formula
f: sum(i=1..10, (exp(-i/10 x1) - exp(-i/10 x2) - x3 (exp(-i/10) - exp(-i)))^2)
start: [0, 10, 20]
minimum: 0
minimizer: [1, 10, 1]
