_target_: gdexp.Rosenbrock
steepness: 100.0 # J = (1 − x)² + steepness · (y − x²)², from (−1.2, 1)
