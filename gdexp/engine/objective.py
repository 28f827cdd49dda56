"""The objective as a method sees it in one run. It counts the work, in rows."""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import Any, cast

import numpy as np

from gdexp.engine.arrays import Array, Indices, copy
from gdexp.engine.models import ROWS_AHEAD, Linear, Model
from gdexp.engine.packing import Pack, Packer
from gdexp.engine.problem import Problem
from gdexp.engine.sampler import Order, Sampler
from gdexp.errors import GdexpError
from gdexp.jit import never_compiled, never_inlined
from gdexp.timing import Stopwatch


class Objective:
    """Gives a method J and its derivatives, in the optimizer's coordinates, and charges for them.

    It is one run's metered access to J, and not the `objective=` of a config, whose settings are
    `problem.objective`. Work is counted in rows, so that `n_samples` of it make one epoch.
    """

    def __init__(
        self,
        problem: Problem,
        start: Array,
        seed: int,
        batch: int | None,
        shuffle: bool,
        most_rows: int | None = None,
    ) -> None:
        """`most_rows` keeps only the first rows, for a quick check of a method."""
        self.problem, self._start, self.seed, self._shuffle = problem, start, seed, shuffle
        self.size, self.all_rows = problem.size, problem.all_rows[:most_rows]
        self.n_samples = len(self.all_rows)
        self.batch = min(batch or self.n_samples, self.n_samples)  # rows in a built-in's step
        self.summed = problem.summed  # whether J is the sum of the rows' losses, not their mean
        self.iterations = 0  # updates so far, which the loop counts
        self.work = 0  # rows used so far
        self.sampled_rows = 0  # those of them that were used in batches, and not all at once
        self._packed_rows = np.arange(0)  # the table's rows that the present pack holds, if any
        self._last_batch = -1, 0, 0, 0  # a plug-in's: its step, size, first row and last row
        self._preparations: dict[bool, dict[object, float]] = {True: {}, False: {}}

    # What plug-ins use. Compiled ones run this same code.

    def loss(self, theta: Array, rows: Any = None) -> float:
        """J, or its estimate from some rows: their mean with the penalty."""
        if rows is None:
            return self.full_batch.loss(self.checked(theta), self.full_pass())
        return self.by_rows.loss(self.checked(theta), self._chosen(rows))

    def gradient(self, theta: Array, rows: Any = None) -> Array:
        """∇J, or its estimate from some rows. It leaves l1 and bounds to `prox`."""
        out = np.empty(self.size)
        if rows is None:
            self.full_batch.gradient(self.checked(theta), self.full_pass(), 1.0, out)
        else:
            self.by_rows.gradient(self.checked(theta), self._chosen(rows), 1.0, out)
        return out

    def loss_and_gradient(self, theta: Array, rows: Any = None) -> tuple[float, Array]:
        """What `loss` and `gradient` give, for the cost of one of them."""
        out = np.empty(self.size)
        if rows is None:
            return self.evaluate(self.checked(theta), out), out
        return self.by_rows.loss_and_gradient(self.checked(theta), self._chosen(rows), out), out

    def hessian(self, theta: Array) -> Array:
        """∇²J. It costs an epoch for each parameter, as that many gradients would."""
        copy(self._hessian_at, self.checked(theta))
        self._fill_hessian()
        self.work += self.size * self.n_samples
        return self._hessian.copy()

    def prox(self, theta: Array, step: float) -> Array:
        """The proximal step of l1, bounds or a user's `prox`. Without them, it is a copy of θ."""
        out = self.checked(theta).copy()
        self.full_batch.prox(out, step * 1.0)
        return out

    def sample(self, k: int = 1) -> Indices:
        """The next k rows. Each pass takes every row once, in a new order from the run's seed."""
        rows, filled = np.empty(k, np.int64), 0
        while filled < k:
            for row in self._take(k - filled):
                rows[filled] = row
                filled += 1
        return rows

    @cached_property
    def rng(self) -> np.random.Generator:
        return self._new_rng()

    def _new_rng(self) -> np.random.Generator:
        return np.random.default_rng([self.seed, 2])

    @property
    def has_used_rng(self) -> bool:
        return self.rng.bit_generator.state != self._new_rng().bit_generator.state

    @cached_property
    def L(self) -> float:
        """The greatest curvature of J."""
        return self.problem.curvature(self._start).largest

    @cached_property
    def L_max(self) -> float:
        """The greatest curvature of the estimate of J from one row."""
        return self.problem.row_curvature(self._start)

    @cached_property
    def mu(self) -> float:
        """The least curvature of J at its optimum, or 0 where that is unknown."""
        return self.problem.optimum_curvature(self._start).smallest or 0.0

    @cached_property
    def optimal_loss(self) -> float:
        """J*, or NaN where there is none."""
        with Stopwatch():  # The search for J* is not part of the method's time.
            return math.nan if self.problem.optimum is None else self.problem.optimal_loss

    # What the built-in methods use. Their compiled steps may not allocate, so none of this does.

    @property
    def is_sampling(self) -> bool:
        """Whether a built-in method's step takes fewer rows than there are."""
        return self.batch < self.n_samples

    @cached_property
    def L_batch(self) -> float:
        """The greatest curvature of the function whose gradient `batch_gradient` gives."""
        return self.L_max * self.share(self.batch) if self.is_sampling else self.L

    def full_pass(self) -> Indices:
        """Charge for all the rows, and return them."""
        self.work += self.n_samples
        return self.all_rows

    def charge(self, rows: int) -> None:
        """Count the use of this many rows."""
        self.work += rows
        if rows < self.n_samples:
            self.sampled_rows += rows

    def next_batch(self) -> Indices:
        """Charge for the next batch, and return its rows. The last of a pass may be short."""
        rows = self._take(self.batch)
        self.charge(len(rows))
        return rows

    @never_inlined
    def evaluate(self, theta: Array, gradient: Array) -> float:
        """Return J and write ∇J to `gradient`, in one pass over the rows."""
        return self.full_batch.loss_and_gradient(theta, self.full_pass(), gradient)

    def batch_gradient(self, theta: Array, out: Array) -> None:
        """Write the gradient of the next batch to `out`."""
        rows = self.next_batch()
        self.model.gradient(theta, rows, self.share(len(rows)), out)

    def sparse_gradient(self, theta: Array, out: Array) -> Iterable[int]:
        """Like `batch_gradient`, but write only at the indices that it returns. The rest are 0."""
        rows = self.next_batch()
        return self.model.sparse_gradient(theta, rows, self.share(len(rows)), out)

    def checked(self, theta: Any) -> Array:
        """A plug-in's θ, such as a list, as the contiguous vector that the models take."""
        vector = np.ascontiguousarray(np.asarray(theta, np.float64))
        if vector.size != self.size:
            raise GdexpError("The optimizer gave a θ that lacks one number for each parameter.")
        return vector.reshape(self.size)

    @cached_property
    def full_batch(self) -> Model:
        """The model for all rows at once. For least squares it may hold just the Gram matrix."""
        return self._prepared(by_rows=False)

    @cached_property
    def by_rows(self) -> Model:
        """The model that can answer for chosen rows."""
        return self._prepared(by_rows=True)

    def _prepared(self, by_rows: bool) -> Model:
        with Stopwatch() as watch:
            model = self.problem.model(by_rows or self.n_samples < self.problem.count)
        self._preparations[by_rows] = watch.shared
        return model

    @property
    def preparation(self) -> dict[object, float]:
        """The seconds that it took to build the models which the run has used.

        Runs share such work, and each counts it as its own. Compiling may build a model that the
        method never uses, and that one is left out.
        """
        for_all_rows = self._preparations[False] if self.work > self.sampled_rows else {}
        return for_all_rows | (self._preparations[True] if self.sampled_rows else {})

    @cached_property
    def model(self) -> Model:
        """The model for a built-in method's batches."""
        return self.by_rows if self.is_sampling else self.full_batch

    @cached_property
    def _sampler(self) -> Sampler:
        shuffled = self._shuffle and self.is_sampling
        return Sampler(Order(self.n_samples, self.seed if shuffled else None), self.batch)

    def _take(self, most: int) -> Indices:
        """The next rows. Those that come after them are fetched into the cache meanwhile."""
        rows = self._sampler.take(most)
        if self.is_sampling and not len(self._packed_rows):
            for i in range(min(len(rows), ROWS_AHEAD)):
                self.model.fetch(self._sampler.coming(max(ROWS_AHEAD - len(rows), 0) + i))
        return rows

    # On a large table, a built-in method's batches may be rows of a pack. See `stepping.py`.

    def packer(self) -> Packer | None:
        if not (self.is_sampling and Packer.suits(self.model, self.batch)):
            return None
        return Packer(cast(Linear, self.whole_table), self._sampler.order, self.batch)

    def read_from(self, pack: Pack, is_filled: bool) -> None:
        """Take the next batches from a pack, or its rows from the table if it is not filled yet."""
        model, table = cast(Linear, self.model), cast(Linear, self.whole_table)
        model.read_from(pack.copy if is_filled else table)
        self._packed_rows = pack.rows if is_filled else pack.rows[:0]
        first = self.sampled_rows - pack.stretch.start
        self._sampler.hand_out(pack.copied_rows if is_filled else pack.rows, first)

    def read_from_table(self) -> None:
        """Undo `read_from`."""
        cast(Linear, self.model).read_from(cast(Linear, self.whole_table))
        self._packed_rows = np.arange(0)
        self._sampler.resume_at(self.sampled_rows)

    def table_row(self, row: int) -> int:
        """The place in the table of a batch's row, for a method that stores something for each."""
        return self._packed_rows[np.uint64(row)] if len(self._packed_rows) else row

    def coming_table_row(self) -> int:
        """The same for a row that a step will soon take, so that it can be fetched now."""
        return self.table_row(self._sampler.coming(ROWS_AHEAD))

    @cached_property
    def whole_table(self) -> Model:
        """A model like `model` that always has the table's own rows."""
        return self._prepared(by_rows=self.is_sampling)

    def share(self, rows: int) -> float:
        """The factor on a batch's estimate of ∇J: b/m under `reduction=sum`, and else 1."""
        return rows / self.n_samples if self.summed else 1.0

    def _chosen(self, rows: Any) -> Indices:
        """Check the rows that a plug-in asks about, and charge for them."""
        given = np.ascontiguousarray(np.asarray(rows))
        chosen = given.reshape(given.size).astype(np.int64)
        valid = len(chosen) > 0 and not isinstance(given.flat[0], (bool, np.bool_, float))
        for row in chosen:
            valid &= bool(0 <= row < self.n_samples)
        if not valid:
            raise GdexpError("rows must be indices from 0 to n_samples − 1, as sample gives them.")
        # A batch that a step uses twice, as SVRG's does, is paid for twice but sampled once.
        batch = self.iterations, len(chosen), int(chosen[0]), int(chosen[-1])
        sampled_before = self.sampled_rows
        self.charge(len(chosen))
        if batch == self._last_batch:
            self.sampled_rows = sampled_before
        self._last_batch = batch
        return chosen

    # Compiled code gets the Hessian from the interpreter, by way of these two arrays.

    @cached_property
    def _hessian_at(self) -> Array:
        return np.empty(self.size)

    @cached_property
    def _hessian(self) -> Array:
        return np.empty((self.size, self.size))

    @never_compiled
    def _fill_hessian(self) -> None:
        self._hessian[:] = self.problem.hessian(self._hessian_at)
