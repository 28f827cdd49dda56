# Problem 6 of Moré, Garbow and Hillstrom (1981): Jennrich and Sampson, with 10 residuals.
_target_: gdexp.Formula
f: sum(i=1..10, (2 + 2i - exp(i x1) - exp(i x2))^2)
start: [0.3, 0.4]
minimum: 124.362
