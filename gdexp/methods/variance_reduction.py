"""What SAGA and SVRG share."""

from dataclasses import dataclass

from gdexp.engine.objective import Objective
from gdexp.methods.learning_rate import BatchSize, Descent, GradientStepper
from gdexp.methods.traits import Traits


@dataclass(frozen=True, kw_only=True)
class VarianceReduced(Descent):
    """A method that samples rows and corrects their gradient, so it converges at a constant η."""

    sampling_epochs = 100_000.0
    unstored = Descent.unstored | {"batch_size": 1}

    batch_size: BatchSize = 1

    @property
    def rows_per_step(self) -> int | None:
        return self.batch_size

    @property
    def traits(self) -> Traits:
        return Traits(
            has_effective_rate=True,
            is_variance_reduced=True,
            is_proximal=True,
            has_sparse_steps=True,
        )


def expected_smoothness(objective: Objective) -> float:
    """The curvature that a batch of b among m rows has in expectation.

    It is w·L_max + (1 − w)·L with w = (m − b) / (b·(m − 1)), so it falls from the curvature of the
    steepest row at b = 1 to that of J at b = m. Gazagnadou, Gower and Salmon (2019).
    """
    rows, batch = objective.n_samples, objective.batch
    if batch == 1:
        return objective.L_max
    weight = (rows - batch) / (batch * (rows - 1))
    return weight * objective.L_max + (1 - weight) * objective.L


class BatchStepper(GradientStepper):
    def batch_rate(self, objective: Objective, rows: int) -> float:
        """The rate of an update from this many rows.

        The last batch of a pass may be short. Its mean gradient is unbiased but steeper than a rate
        for full batches allows, so its step is shorter in proportion: every row counts the same.
        """
        rate = self.rate(objective)
        return rate if rows == objective.batch else rate * rows / objective.batch
