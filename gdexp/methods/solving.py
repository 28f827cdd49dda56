"""A plug-in with `solve(theta, objective)`, which calls `objective.record(theta)` as it goes.

The solver has a thread of its own, which takes turns with the loop: a step lets it run up to its
next record. So it is scored, capped and stopped like any other method, and cannot prevent that.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from threading import Event, RLock, Thread
from typing import Any, NamedTuple

import numpy as np

from gdexp.engine.arrays import Array, copy
from gdexp.engine.loop import ROW_ROUNDING, Caps
from gdexp.engine.objective import Objective
from gdexp.engine.threads import start_daemon, stop_if_cancelled
from gdexp.errors import GdexpError
from gdexp.methods.outside import Outside, SolverEnding, offered_theta
from gdexp.timing import Stopwatch

_REQUESTS = "loss", "gradient", "loss_and_gradient", "hessian"  # the calls that cost epochs
# A solver without gradients takes some tens of values for each parameter in one iteration, and may
# keep its best θ for many iterations. So many for each parameter are allowed of either.
_PATIENCE = 100
_MOST_SWALLOWED = 100  # A solver that catches `_Stop` so often is left waiting for ever instead.
_POLL_SECONDS = 0.05  # Ctrl-C waits no longer than this, where it cannot interrupt a lock.
_UNWINDING_SECONDS = 1.0  # A stopped solver is given this long to clean up before the next run.


class _Stop(BaseException):
    """Unwinds a solver whose run is over. `except Exception` lets it through."""


class _Offer(NamedTuple):
    theta: Array
    seconds: float
    ending: SolverEnding | None


class Recorder:
    """The objective as `solve` sees it: an `Objective` that also has `record`."""

    def __init__(self, solving: "Solving") -> None:
        self._solving = solving

    def record(self, theta: Any, *extras: Any, **named_extras: Any) -> None:
        """Report the end of an iteration. Whatever else a callback is given is ignored."""
        self._solving.record(theta)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # Copying asks for such names before there is a `_solving`.
            raise AttributeError(name)
        solving = self._solving
        found = getattr(solving.objective, name)
        solving.is_proximal |= name == "prox"
        vars(self)[name] = partial(solving.serve, found) if name in _REQUESTS else found
        return vars(self)[name]


class Solving(Outside):
    has_recorded = False

    def __init__(
        self,
        method: Any,
        objective: Objective,
        caps: Callable[[], Caps],
        may_end_run: Callable[[float], bool],
    ) -> None:
        """`may_end_run` says whether a step of some length must be scored before the next."""
        super().__init__(method, caps)
        self.objective, self._may_end_run = objective, may_end_run
        self._name = type(method).__name__
        self._offers, self._turns = SimpleQueue[_Offer | BaseException](), SimpleQueue[None]()
        self._thread: Thread | None = None
        self._one_caller = RLock()  # A solver may call from several threads.
        self._watch, self._waited = Stopwatch(), 0.0
        self._patience = _PATIENCE * (objective.size + 1)
        self._is_closed, self._stops = False, 0
        self._repeats, self._recorded_work = 0, objective.work  # since and at the latest new θ

    # The loop's side.

    def step(self, theta: Array, objective: Objective) -> None:
        if self.has_ended:
            return
        work = objective.work
        if self._thread:
            self._turns.put(None)
        else:
            self._latest = theta.copy()
            self._thread = start_daemon(self._solve)
        if isinstance(offer := self._next_offer(), BaseException):
            raise offer
        self.may_have_stopped = self._may_end_run(float(np.linalg.norm(offer.theta - theta)))
        self.seconds[objective.iterations + 1], self.shared = offer.seconds, self._watch.shared
        if offer.ending:
            # Work since the last record counts as one more iteration, even if θ has not moved.
            self.refused = objective.work == work and bool((offer.theta == theta).all())
            self.unfinished = objective.iterations + 1
            self.end(offer.ending)
        copy(theta, offer.theta)

    def _next_offer(self) -> _Offer | BaseException:
        while True:
            stop_if_cancelled()
            with suppress(Empty):
                return self._offers.get(timeout=_POLL_SECONDS)

    def close(self) -> None:
        self._is_closed = True
        self._turns.put(None)
        if self._thread:
            self._thread.join(_UNWINDING_SECONDS)

    # The solver's side.

    def _solve(self) -> None:
        try:
            with self._watch:
                answer = self.users_method.solve(self._latest.copy(), Recorder(self))
            if answer is not None:
                source = f"{self._name}.solve returned"
                self._latest = offered_theta(answer, self.objective.size, source)
            elif not self.has_recorded:
                raise GdexpError(
                    f"{self._name}.solve gave no θ. Return it, or call objective.record(theta)."
                )
            self._offers.put(_Offer(self._latest, self._watch.seconds - self._waited, "own rule"))
        except BaseException as error:
            self._offers.put(error)

    def record(self, offered: Any) -> None:
        with self._one_caller:
            self._stop_if_closed()
            source = f"{self._name} gave objective.record"
            theta, self.has_recorded = offered_theta(offered, self.objective.size, source), True
            if (theta == self._latest).all():  # It has refused a trial, which is no iteration.
                self._repeats += 1
                if self._repeats == self._patience:
                    self._hand_over("own rule")
                return
            self._latest, self._repeats, self._recorded_work = theta, 0, self.objective.work
            self._hand_over(None)

    def serve(self, request: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
        """Answer a request, unless it would take the run past a cap."""
        with self._one_caller:
            self._stop_if_closed()
            (steps, epochs), work, rows = self.caps(), self.objective.work, self.objective.n_samples
            if work >= (epochs or math.inf) * rows - ROW_ROUNDING:
                self._hand_over("cap")
            if (
                steps is not None
                and work - self._recorded_work >= max(steps, self._patience) * rows
            ):
                self._hand_over("silence")
            return request(*arguments, **named)

    def _hand_over(self, ending: SolverEnding | None) -> None:
        """Offer the latest θ, and wait off the clock until the loop wants another."""
        began = self._watch.so_far
        self._offers.put(_Offer(self._latest, began - self._waited, ending))
        self._turns.get()
        self._stop_if_closed()
        self._waited += self._watch.so_far - began

    def _stop_if_closed(self) -> None:
        if self._is_closed:
            self._stops += 1
            if self._stops > _MOST_SWALLOWED:
                Event().wait()
            raise _Stop
