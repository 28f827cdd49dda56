"""The optimizers, one file each. None imports Numba: the engine compiles their steps."""
