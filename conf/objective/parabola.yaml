_target_: gdexp.Parabola
curvature: 2.0 # J = curvature · w² / 2, from w = 5
