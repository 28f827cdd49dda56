# Problem 10 of Moré, Garbow and Hillstrom (1981): Meyer.
_target_: gdexp.Formula
f: >-
  sum(i=1..16,
  y=(34780, 28610, 23650, 19630, 16370, 13720, 11540, 9744,
  8261, 7030, 6005, 5147, 4427, 3820, 3307, 2872),
  (x1 exp(x2/(45 + 5i + x3)) - y)^2)
start: [0.02, 4000, 250]
minimum: 87.9458
