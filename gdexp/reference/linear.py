"""What all linear models share: rows, a penalty and a bound on the curvature."""

from abc import abstractmethod
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gdexp.engine.arrays import EPS, Array
from gdexp.engine.design import Coordinates, Design
from gdexp.engine.matrices import Dense, Matrix, Sparse, matrix
from gdexp.engine.models import ElasticNet, Linear, Model, Penalty
from gdexp.engine.problem import Curvature, Evaluation, Problem
from gdexp.engine.rows import Rows, cells, linear_scores, row_squares, transposed
from gdexp.objectives.base import RowLoss
from gdexp.reference.evaluation import evaluate
from gdexp.reference.factor import Factor, factorize, is_wide, singular_pairs
from gdexp.reference.fit import derivatives
from gdexp.timing import once

# A full spectrum of higher rank would cost more than most runs.
LARGEST_SPECTRUM = 2000
_WIDEST_SPARSE_FACTOR = 500  # Beyond, a dense factor would cost more than the sparse rows' steps.
NEGLIGIBLE = 1e-6  # of the best constant model's loss. A θ* that explains less is as good as 0.
# Of equal columns, l1 leaves some with a coefficient that is only the rounding of the others.
_DUST = 1e-12


class Reference(NamedTuple):
    """θ* in the user's units, J* in the optimizer's, and how they are known."""

    theta: Array
    loss: float
    account: str
    error: float = 0.0  # how far above the true J* `loss` may be


class LinearProblem(Problem):
    """A loss of θᵀx over rows, plus (l2/2)‖θ‖² + l1·‖θ‖₁ without the intercept."""

    design: Design
    curvature_is_bound = True

    def __init__(self, design: Design, objective: RowLoss) -> None:
        super().__init__()
        self.design = design
        self.objective = objective
        self.row_loss = objective.row_loss(design.classes)
        self.outputs, self.width, self.count = self.row_loss.outputs(), design.size, design.count
        self.size, self.summed = self.outputs * self.width, objective.reduction == "sum"
        self.weight = 1.0 if self.summed else 1 / design.count
        self.bound = self.weight * self.row_loss.max_curvature  # the Hessian is at most this · XᵀX
        penalized: Array = (np.arange(self.width) >= design.intercept).astype(float)
        self.l2 = objective.l2 * penalized
        self.l1 = objective.l1 * penalized
        self.nonsmooth = objective.l1 > 0
        self.quadratic = not (objective.classifies or self.nonsmooth)
        self.loss_scale = design.coordinates.y_scale**2

    @property
    @abstractmethod
    def reference(self) -> Reference | None: ...

    @property
    def optimal_loss(self) -> float:
        return self.reference.loss if self.reference else 0.0

    def evaluate(self, theta: Array) -> Evaluation:
        own = self.design.coordinates
        scale = np.r_[np.ones(own.lead), own.scale]
        penalties = self.l2 * scale**2, self.l1 * scale * own.y_scale
        return evaluate(self.design, self.row_loss, self.weight, *penalties, theta)

    def without_dust(self, theta: Array) -> Array:
        """Under l1, with a true 0 for each coefficient whose part in the scores is rounding."""
        if not self.nonsmooth:
            return theta
        own, sizes = self.design.coordinates, np.abs(theta.reshape(self.outputs, self.width))
        spread = (sizes[:, own.lead :] @ (self.design.moments[1] / own.scale)).sum()
        dust = (sizes * self._column_sizes < _DUST * spread) & (self.l1 > 0)
        return np.where(dust.ravel(), 0.0, theta)

    def reported(self, theta: Array) -> Array:
        return super().reported(self.without_dust(theta))

    def reported_optimum(self, theta: Array) -> Array:
        assert self.reference
        return self.reference.theta

    @once
    def coordinates(self) -> Coordinates:
        return replace(self.design.coordinates, outputs=self.outputs)

    @once
    def constant_loss(self) -> float:
        return (
            self.weight * self.count * self.row_loss.constant_loss(self.design.y) / self.loss_scale
        )

    @once
    def _column_sizes(self) -> Array:
        """The root mean square of each column, as the optimizer sees it."""
        (mean, deviation), own = self.design.moments, self.design.coordinates
        return np.append(np.ones(own.lead), np.hypot(mean - own.center, deviation) / own.scale)

    @once
    def rounding(self) -> float:
        """Roundings of the target, seen through a typical row."""
        standard, own = self.design.standard, self.design.coordinates
        target = np.hypot(standard.y_center - own.y_center, standard.y_scale) / own.y_scale
        return 64 * EPS * float(target / np.linalg.norm(self._column_sizes))

    @once
    def least_length(self) -> float:
        """A change of θ this long hardly shows in the loss."""
        spread = np.sqrt(2 * NEGLIGIBLE * self.constant_loss / (self.bound * self.count))
        return float(spread / np.linalg.norm(self._column_sizes))

    @once
    def loss_rounding(self) -> float:
        return (
            self.weight * (64 * EPS) ** 2 * float(self.design.y @ self.design.y) / self.loss_scale
        )

    @once
    def factor(self) -> Factor:
        return factorize(self.design, self.objective.l2 / self.bound)

    @once
    def root(self) -> Array:
        """A square root of the Hessian, or of its upper bound, in the optimizer's coordinates."""
        root, working = self.factor.root, self.factor.coordinates
        if not self.design.standardize:
            root = working.gradient_to_user(root) * working.y_scale
        return np.asarray(root * np.sqrt(self.bound))

    @property
    def is_factored(self) -> bool:
        """Whether `factor` is affordable."""
        return not self.design.sparse or self.width <= _WIDEST_SPARSE_FACTOR

    @once
    def spectrum(self) -> Curvature:
        """Of that Hessian, for the parameters of one output."""
        if not self.is_factored:
            return self._top_of_spectrum(self.design.matrix[0], self.bound, self.l2)
        factor = self.factor
        if factor.penalty_apart or (factor.unique and self.width > LARGEST_SPECTRUM):
            return self._top_of_spectrum(self.root, 1.0, self.l2 * factor.penalty_apart)
        if self._rows_are_eigenvectors:
            values = np.linalg.norm(self.root, axis=1)
            vectors = self.root / values[:, None]
        else:
            values, vectors = singular_pairs(self.root)
        squares = np.maximum(values, EPS**2 * values[0]) ** 2
        return Curvature(float(squares[0]), squares, vectors)

    @property
    def _rows_are_eigenvectors(self) -> bool:
        """A wide design is factored by its SVD, which may be in the optimizer's coordinates."""
        return is_wide(self.design) and self.design.standardize

    def _top_of_spectrum(self, rows: Rows, weight: float, diagonal: Array) -> Curvature:
        """L of weight·XᵀX + diag(diagonal), by Lanczos's method."""
        from scipy.sparse.linalg import LinearOperator, eigsh

        def times(vector: Array) -> Array:
            return np.asarray(weight * ((rows @ vector) @ rows) + diagonal * vector)

        hessian = LinearOperator((self.width, self.width), times, dtype=float)
        start = np.random.default_rng(0).standard_normal(self.width)
        return Curvature(
            float(eigsh(hessian, 1, v0=start, ncv=10, tol=1e-7, return_eigenvectors=False)[0])
        )

    def curvature(self, start: Array) -> Curvature:
        return self.spectrum

    @property
    def data_condition(self) -> float:
        return self.spectrum.condition

    @once
    def rank(self) -> int | None:
        """Of the design with its l2 penalty, or None where that would take too long to find."""
        if self.objective.l2:
            return self.width
        return len(self.factor.root) if self.is_factored else None

    @once
    def _null_space(self) -> Array | None:
        """An orthonormal basis of the changes in θ that change no score, one in each column.

        It is found on z-scores. In raw units, a large offset would make the spectrum mistake a
        weak direction for one of these.
        """
        null, working = self.factor.null, self.factor.coordinates
        if null is None:
            return None
        return np.linalg.qr((null if self.design.standardize else working.step_to_user(null)).T)[0]

    def identifiable(self, step: Array) -> Array:
        """The part of a change in θ that changes the loss."""
        steps = step.reshape(self.outputs, self.width)
        if self.outputs > 1:  # Adding one vector to every class's θ changes no probability.
            steps = steps - steps.mean(axis=0) * ((self.l2 == 0) & (self.l1 == 0))
        if self.nonsmooth or self.rank in (self.width, None):
            return steps.ravel()
        if (null := self._null_space) is not None:
            return np.ravel(steps - (steps @ null) @ null.T)
        vectors = self.spectrum.vectors
        return np.ravel(steps if vectors is None else (steps @ vectors.T) @ vectors)

    def from_optimum(self, theta: Array) -> Array:
        return self.identifiable(super().from_optimum(theta))

    @once
    def _column_weights(self) -> Array:
        stored = np.bincount(self.design.matrix[0].indices, minlength=self.width)
        return np.asarray(self.count / np.where(stored, stored, np.inf))

    def random_start(self, random: np.random.Generator) -> Array:
        """Sparse steps never visit an empty column, so that starts at 0."""
        used = np.tile(self._column_weights > 0, self.outputs) if self.design.sparse else 1
        return super().random_start(random) * used

    @once
    def _steepest_row(self) -> float:
        rows = self.design.matrix[0]
        rarest = self._column_weights.max() if self.design.sparse else 1.0
        return float(self.bound * self.count * row_squares(rows).max() + rarest * self.objective.l2)

    def row_curvature(self, start: Array) -> float:
        return self._steepest_row

    @once
    def columns(self) -> tuple[Matrix, Array]:
        columns = transposed(self.design.matrix[0])
        return matrix(columns), self.bound * row_squares(columns) + self.l2

    def model(self, by_rows: bool) -> Model:
        rows, targets = self.design.matrix
        x = Sparse(rows, self._column_weights, self.outputs) if self.design.sparse else Dense(rows)
        penalty = ElasticNet(self.l2, self.l1) if self.nonsmooth else Penalty(self.l2)
        return Linear(self.row_loss, x, targets, penalty, self.weight * self.count)

    def row_cost(self, by_rows: bool) -> float:
        return self.outputs * (cells(self.design.x) / self.count + 20)

    def slopes(self, thetas: Array) -> Array:
        gradients, l1 = self.gradients(thetas), np.tile(self.l1, self.outputs)
        at_zero = gradients - np.clip(gradients, -l1, l1)
        return np.where(thetas == 0, at_zero, gradients + l1 * np.sign(thetas))

    def scores(self, theta: Array, loss: float) -> dict[str, float]:
        scores = linear_scores(self.design.x, theta, self.design.intercept)
        found = self.row_loss.score_fit(scores, self.design.y)
        slopes = theta.reshape(self.outputs, -1)[:, self.coordinates.lead :]
        return found | ({"n_nonzero": int(np.count_nonzero(slopes))} if self.nonsmooth else {})

    def test_scores(self, theta: Array, x: Rows, y: Array) -> dict[str, float]:
        scores = linear_scores(x, theta, self.design.intercept)
        loss = derivatives(self.row_loss, scores, y)[0] / len(y)
        return {"loss": loss, **self.row_loss.score_fit(scores, y)}

    @property
    def notices(self) -> list[str]:
        if self.nonsmooth or self.rank in (self.width, None):
            return []
        return [
            f"θ is not unique: dependent columns leave a rank of {self.rank:,} in "
            f"{self.width:,}. The loss and the fitted values are unique."
        ]
