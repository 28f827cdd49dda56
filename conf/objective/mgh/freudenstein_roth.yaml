# Problem 2 of Moré, Garbow and Hillstrom (1981): Freudenstein and Roth. It has a local minimum of 48.9842.
_target_: gdexp.Formula
f: (x1 - 13 + ((5 - x2) x2 - 2) x2)^2 + (x1 - 29 + ((x2 + 1) x2 - 14) x2)^2
start: [0.5, -2]
minimum: 0
minimizer: [5, 4]
