from dataclasses import dataclass

from gdexp.methods.base import (
    Optimizer,
)


@dataclass(frozen=True, kw_only=True)
class Analytic(Optimizer):
    """The closed form of least squares. It takes no steps: see `reference`."""
