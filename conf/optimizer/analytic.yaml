# The closed form of least squares. It has no keys.
_target_: gdexp.Analytic
