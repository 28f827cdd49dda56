# Problem 5 of Moré, Garbow and Hillstrom (1981): Beale.
_target_: gdexp.Formula
f: sum(i=1..3, y=(1.5, 2.25, 2.625), (y - x1 (1 - x2^i))^2)
start: [1, 1]
minimum: 0
minimizer: [3, 0.5]
