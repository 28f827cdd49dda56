# J = (x² + y − 11)² + (x + y² − 7)², with four equal minima, from (0, 0).
_target_: gdexp.Himmelblau
