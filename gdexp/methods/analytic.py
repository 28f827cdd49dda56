from dataclasses import dataclass

from gdexp.methods.base import Optimizer


@dataclass(frozen=True, kw_only=True)
class Analytic(Optimizer):
    """The optimum itself: in closed form for least squares, and else certified.

    It takes no steps. The package `reference` finds the optimum.
    """
