_target_: gdexp.DoubleWell
tilt: 0.3 # J = (w² − 1)² + tilt · w, from w = 1.5, on the side of the higher well
