"""J and ∇J on all the rows of a large table: for many runs in one pass, and on all cores."""

import math
from collections import deque
from collections.abc import Callable
from functools import partial, reduce
from statistics import median
from typing import NamedTuple

import numpy as np

from gdexp.engine.arrays import Array, Indices, copy, frozen, indices, zeros
from gdexp.engine.lockstep import request
from gdexp.engine.loss import ROW_COST, Loss
from gdexp.engine.matrices import Matrix
from gdexp.engine.models import Linear
from gdexp.engine.threads import cores, in_parallel, spans
from gdexp.engine.tiles import Tiles, tiles_of
from gdexp.engine.weights import Weights
from gdexp.jit import always_compiled, compiled, never_compiled
from gdexp.timing import Stopwatch, charge, thread_clock

_MOST_VECTORS = 32  # in one pass. With more, they would no longer stay in the cache.
_ENTRIES_PER_SUM = 8  # A span has a gradient of its own, so it must have more entries than that.
# A run is charged what a pass takes it alone. So at every so many passes, one run does go alone,
# and the median of the last few such passes counts.
_PASSES_BETWEEN_TIMINGS, _TIMINGS = 16, 5


class Wanted(NamedTuple):
    loss: bool
    gradient: bool


class Sums(NamedTuple):
    """Sums over the rows at one θ, and the seconds that they take when no other θ is served."""

    loss: float
    gradient: Array
    seconds: float


def _add_span(
    tiles: Tiles,
    loss: Loss,
    y: Array,
    weights: Weights,
    block_weights: Weights,
    span: tuple[int, int],
    wanted: tuple[bool, bool],
    vectors: Array,
    scores: Array,
    own: Array,
    losses: Array,
    gradients: Array,
) -> None:
    """Add some rows' losses and gradients. `own` is room for a block's scores at one θ."""
    outputs = np.uint64(loss.outputs())
    for first in range(span[0], span[1], tiles.block):
        count = min(tiles.block, span[1] - first)
        targets = y[first : first + count]
        for i in indices(count if weights.differ else 0):
            block_weights.values[i] = weights.of_row(np.uint64(first) + i)
        tiles.score(first, count, vectors, scores)
        for run in indices(len(losses)):
            for output in indices(loss.outputs()):
                for i in indices(count):
                    own[i * outputs + output] = scores[run * outputs + output, i]
            if wanted[0]:
                losses[run] += loss.sum_losses(own, targets, block_weights, count)
            if wanted[1]:
                loss.fill_slopes(own, targets, count)
                for output in indices(loss.outputs()):
                    for i in indices(count):
                        slope = own[i * outputs + output] * block_weights.of_row(i)
                        scores[run * outputs + output, i] = slope
        if wanted[1]:
            tiles.add(first, count, scores, gradients)


def spans_of(x: Matrix, rows: int, outputs: int) -> list[slice]:
    """The spans of rows for a pass. Their number is a power of two, as that of cores often is."""
    operations = rows * outputs * (x.mean_entries + ROW_COST)
    most = max(rows * x.mean_entries // (_ENTRIES_PER_SUM * x.width), 2)
    return spans(rows, operations, 2 ** int(math.log2(len(spans(rows, operations, most)))))


def in_passes(thetas: Array, outputs: int) -> list[Array]:
    """The rows of `thetas`, in groups that one pass each can serve."""
    most = max(_MOST_VECTORS // outputs, 1)
    return [thetas[first : first + most] for first in range(0, len(thetas), most)]


class Passes:
    """Serves the runs on one problem."""

    def __init__(self, model: Linear) -> None:
        self._model, self._spans = model, spans_of(model.x, len(model.y), model.row_loss.outputs())
        self._tiles = tiles_of(model.x)
        self._kernel: Callable[..., None] | None = None
        self._servers: dict[Wanted, Callable[[list[Array]], list[Sums]]] = {}
        self._timings: dict[Wanted, deque[float]] = {}
        self._untimed_passes = 0

    def at(self, theta: Array, wanted: Wanted) -> Sums:
        """The sums at one run's θ, once the runs that go in step with it have asked too."""
        return request(self._servers.setdefault(wanted, partial(self._serve, wanted)), theta)

    def _serve(self, wanted: Wanted, thetas: list[Array]) -> list[Sums]:
        timings, first = self._timings.setdefault(wanted, deque(maxlen=_TIMINGS)), []
        self._untimed_passes += 1
        is_due = len(timings) < _TIMINGS or self._untimed_passes >= _PASSES_BETWEEN_TIMINGS
        if is_due or len(thetas) == 1:
            first, self._untimed_passes = self._one_pass(np.array(thetas[:1]), wanted), 0
            timings.append(first[0].seconds)
            if len(thetas) == 1:
                return first
        found = first + self.at_all(np.array(thetas[len(first) :]), wanted)
        return [sums._replace(seconds=median(timings)) for sums in found]

    def at_all(self, thetas: Array, wanted: Wanted) -> list[Sums]:
        """The sums at each row of `thetas`."""
        parts = in_passes(thetas, self._model.row_loss.outputs())
        return [sums for part in parts for sums in self._one_pass(part, wanted)]

    def _one_pass(self, thetas: Array, wanted: Wanted) -> list[Sums]:
        model, tiles, parts = self._model, self._tiles, len(self._spans)
        vectors, outputs = thetas.reshape(-1, model.x.width), model.row_loss.outputs()
        laid_out, lines = frozen(tiles.laid_out(vectors)), tiles.lines(len(vectors))
        # Each span has its own results and scratch space.
        losses: list[Array] = [np.zeros(len(thetas)) for _ in self._spans]
        gradients = zeros(parts * laid_out.size).reshape(parts, *laid_out.shape)
        rooms = zeros(parts * (lines + outputs + 1) * tiles.block).reshape(parts, -1, tiles.block)

        def add_span(part: int) -> float:
            span, room = self._spans[part], rooms[part]
            weights = Weights(room[-1] if model.row_weights.differ else room[-1, :0])
            arguments = (
                *(tiles, model.row_loss, model.y, model.row_weights, weights),
                *((span.start, span.stop), (wanted.loss, wanted.gradient), laid_out),
                *(room[:lines], room[lines:-1].ravel(), losses[part], gradients[part]),
            )
            self._kernel = self._kernel or compiled(_add_span, *arguments)
            began = thread_clock()
            self._kernel(*arguments)
            return thread_clock() - began

        alone = sum(in_parallel(add_span, range(parts))) / min(cores(), parts)
        gradient = tiles.as_vectors(reduce(np.add, gradients), len(vectors)).reshape(thetas.shape)
        totals: Array = reduce(np.add, losses)
        pairs = zip(totals, gradient, strict=True)
        return [Sums(loss, gradient, alone) for loss, gradient in pairs]


class LinearInPasses(Linear):
    """A linear model that is only asked about all its rows, and leaves them to `Passes`."""

    def __init__(self, model: Linear, passes: Passes) -> None:
        vars(self).update(vars(model))
        size = model.x.width * model.row_loss.outputs()
        self.passes, self.asked_at, self.row_sum = passes, np.empty(size), np.empty(size)

    @always_compiled
    def loss(self, theta: Array, rows: Indices) -> float:
        copy(self.asked_at, theta)
        total = self._ask(1.0, 0.0)
        return total * self.loss_factor / len(rows) + self.penalty.value_of_all(theta)

    def _add_rows(
        self, theta: Array, rows: Indices, scale: float, out: Array, with_loss: bool
    ) -> float:
        copy(self.asked_at, theta)
        total, factor = self._ask(1.0 * with_loss, 1.0), scale * self.loss_factor / len(rows)
        for j in indices(len(out)):
            out[j] += factor * self.row_sum[j]
        return factor * total

    @never_compiled
    def _ask(self, loss: float, gradient: float) -> float:
        """Return the sum of the losses, and write that of the gradients to `row_sum`.

        Compiled code can hand the interpreter only floats, so 1 and 0 say what is wanted.
        """
        with Stopwatch():
            sums = self.passes.at(self.asked_at, Wanted(bool(loss), bool(gradient)))
        charge(sums.seconds)
        self.row_sum[:] = sums.gradient
        return float(sums.loss)
