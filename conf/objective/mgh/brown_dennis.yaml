# Problem 16 of Moré, Garbow and Hillstrom (1981): Brown and Dennis, with 20 residuals.
_target_: gdexp.Formula
f: sum(i=1..20, ((x1 + i/5 x2 - exp(i/5))^2 + (x3 + sin(i/5) x4 - cos(i/5))^2)^2)
start: [25, 5, -5, -1]
minimum: 85822.2
