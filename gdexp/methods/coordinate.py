import math
from dataclasses import dataclass

import numpy as np

from gdexp.engine.arrays import Array, Place, copy, indices
from gdexp.engine.loop import Stepper
from gdexp.engine.matrices import Matrix
from gdexp.engine.models import Linear
from gdexp.engine.objective import Objective
from gdexp.errors import Unsuited
from gdexp.methods.base import Iterative
from gdexp.methods.traits import Traits

# An exact distance costs one pass, so this keeps it to a fifth of the work.
_PASSES_UNTIL_EXACT = 4
_SAFE_SHARE = 0.999  # of the slack, so that rounding never skips a step that was due


@dataclass(frozen=True, kw_only=True)
class Coordinate(Iterative):
    """Cyclic coordinate descent: θⱼ ← prox(θⱼ − ∂ⱼJ / Lⱼ) for each j in turn, in one iteration.

    Lⱼ bounds the curvature along j, so least squares is minimized exactly along it. Friedman,
    Hastie, Höfling and Tibshirani (2007).
    """

    joins_lockstep = False

    @property
    def traits(self) -> Traits:
        return Traits(is_proximal=True)

    def start(self, theta: Array, objective: Objective) -> Stepper:
        if not isinstance(model := objective.by_rows, Linear):
            other = "fista" if objective.problem.needs_prox else "cg"
            raise Unsuited(f"Coordinate descent needs a loss of one row. Use optimizer={other}.")
        if not model.penalty.is_separable:
            raise Unsuited("Coordinate descent cannot take your own prox. Use optimizer=fista.")
        return Sweeps(model, *objective.problem.columns(theta))


class Sweeps(Stepper):
    """Keeps every row's scores and slopes up to date, so that a step reads only its own column.

    A parameter that l1 holds at 0 is passed over until the scores have moved far enough to lift
    it. That leaves every step as it was. Johnson and Guestrin (2017).
    """

    def __init__(self, model: Linear, columns: Matrix, curvatures: Array) -> None:
        self.model, self.columns, self.curvatures = model, columns, curvatures
        loss, rows = model.row_loss, len(model.y)
        # The slope of a squared error is its score less its target, so one array can hold both.
        self.scores_are_slopes = loss.is_squared_error and not model.row_weights.differ
        self.scores = -model.y if self.scores_are_slopes else np.zeros(rows * loss.outputs())
        self.slopes = self.scores if self.scores_are_slopes else np.zeros(rows)
        self.by_output, self.logsumexp_of_others = self.scores.reshape(-1, rows), np.zeros(rows)

        self.scores_before_sweep = self.scores.copy()
        self.path_length = 0.0  # how far the scores have moved, summed over the sweeps
        self.skip_until = np.zeros(len(curvatures) * loss.outputs())  # such a path length
        # At least each column's norm. Without a curvature bound it is 0, so none is skipped.
        self.norms = np.sqrt(curvatures * rows / model.loss_factor / loss.max_curvature)

    def start_from(self, scores: Array) -> None:
        """Start at a θ that has these scores, with a row for each row of the data."""
        self.by_output += scores.T

    def current_scores(self) -> Array:
        targets = self.model.y if self.scores_are_slopes else 0.0
        return np.ascontiguousarray((self.by_output + targets).T)

    def step(self, theta: Array, objective: Objective) -> None:
        model = self.model
        if objective.work == 0:
            for output in range(model.row_loss.outputs()):
                for j in range(model.x.width):
                    if theta[model.offset(output) + np.uint64(j)]:
                        self._shift(output, j, theta[model.offset(output) + np.uint64(j)])
        self.sweep(theta)
        objective.full_pass()

    def sweep(self, theta: Array) -> None:
        model, loss, penalty = self.model, self.model.row_loss, self.model.penalty
        per_row = model.loss_factor / len(model.y)
        self.path_length += self._distance_in_sweep()
        copy(self.scores_before_sweep, self.scores)
        # A bound on how far the scores have moved in this sweep. It is made exact now and then.
        moved, entries_since_exact = 0.0, 0
        for output in range(loss.outputs()):
            for row in indices(0 if self.scores_are_slopes else len(model.y)):
                others = loss.logsumexp_of_others(self.by_output, row, output)
                self.logsumexp_of_others[row] = others
                self._update_slope(output, row)
            for j in indices(model.x.width):
                column, curvature = np.uint64(j), self.curvatures[j]
                index = model.offset(output) + column
                if not curvature or self.path_length + moved < self.skip_until[index]:
                    continue
                old = theta[index]
                slope = per_row * self.columns.dot(j, self.slopes, np.uint64(0))
                slope += penalty.slope(column, old)
                theta[index] = penalty.prox(column, old - slope / curvature, 1 / curvature)
                if theta[index] != old:
                    self._shift(output, j, theta[index] - old)
                    moved += abs(theta[index] - old) * self.norms[j]
                    entries_since_exact += self.columns.mean_entries
                    if entries_since_exact > _PASSES_UNTIL_EXACT * len(self.scores):
                        moved, entries_since_exact = self._distance_in_sweep(), 0
                elif old == 0:
                    slack = _SAFE_SHARE * (penalty.l1_weight(column) - abs(slope))
                    way = slack * self.norms[j] / curvature
                    self.skip_until[index] = self.path_length - moved + way

    def _distance_in_sweep(self) -> float:
        total, rows = 0.0, len(self.model.y)
        for start in range(0, len(self.scores), rows):
            for row in indices(rows):
                i = np.uint64(start) + np.uint64(row)
                shift = self.scores[i] - self.scores_before_sweep[i]
                total += self.model.row_weights.of_row(row) * shift**2
        return math.sqrt(total)

    def _shift(self, output: int, j: int, change: float) -> None:
        """Update the rows after a parameter in column j has changed."""
        columns, scores = self.columns, self.by_output[output]
        if self.scores_are_slopes:
            columns.add(j, change, scores, np.uint64(0))
            return
        for entry in columns.entries(j):
            scores[columns.column(entry)] += change * columns.value(j, entry)
            self._update_slope(output, columns.column(entry))

    def _update_slope(self, output: int, row: Place) -> None:
        model = self.model
        margin = self.by_output[np.uint64(output), row] - self.logsumexp_of_others[row]
        slope = model.row_loss.slope(margin, output, float(model.y[row]))
        self.slopes[row] = model.row_weights.of_row(row) * slope
