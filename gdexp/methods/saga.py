from dataclasses import dataclass

import numpy as np

from gdexp.engine.arrays import Array
from gdexp.engine.loop import Stepper
from gdexp.engine.models import Linear
from gdexp.engine.objective import Objective
from gdexp.errors import Unsuited
from gdexp.methods.learning_rate import GradientStepper, VarianceReduced
from gdexp.methods.schedule import Schedule
from gdexp.methods.traits import Traits


@dataclass(frozen=True, kw_only=True)
class SAGA(VarianceReduced):
    """θ ← prox(θ − η·(gᵢ − the last gᵢ + the mean of every row's last)), for one row i.

    Defazio, Bach and Lacoste-Julien (2014). A step touches only the row's own columns, each
    weighted by how rare it is: Leblond, Pedregosa and Lacoste-Julien (2017).
    """

    @property
    def traits(self) -> Traits:
        return super().traits._replace(is_proximal=True)

    def start(self, theta: Array, objective: Objective) -> Stepper:
        if not isinstance(model := objective.by_rows, Linear):
            raise Unsuited("SAGA needs a built-in loss over rows. Use optimizer=svrg.")
        return _Stepper(self.schedule_for(theta, objective), len(theta), model)

    def default_lr(self, theta: Array, objective: Objective) -> float:
        return 1 / (3 * objective.L_max)


class _Stepper(GradientStepper):
    """`gradient` is the mean of the rows' last gradients. Each is a `last` slope times its row."""

    def __init__(self, schedule: Schedule, size: int, model: Linear) -> None:
        super().__init__(schedule, size)
        self.linear, self.last = model, np.zeros((len(model.y), model.row_loss.outputs()))

    def step(self, theta: Array, objective: Objective) -> None:
        model, x, mean = self.linear, self.linear.x, self.gradient
        rate, row, share = self.rate(objective), objective.next_batch()[0], 1 / len(model.y)
        slopes = model.slopes(theta, row)
        for output in range(model.row_loss.outputs()):
            change = model.total * (slopes[output] - self.last[row, output])
            self.last[row, output] = slopes[output]
            for entry in x.entries(row):
                column, fresh = x.column(entry), change * x.value(row, entry)
                j, weight = model.offset(output) + column, x.weight(column)
                common = mean[j] + model.penalty.slope(column, theta[j])
                moved = theta[j] - rate * (fresh + weight * common)
                theta[j] = model.penalty.prox(column, moved, rate * weight)
                mean[j] += share * fresh
