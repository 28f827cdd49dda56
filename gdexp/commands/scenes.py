"""Going back to a run's data, for the figures that its records cannot give."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gdexp.config.run import build
from gdexp.errors import GdexpError
from gdexp.ranking.record import Run
from gdexp.runner.jobs import Digests, Job
from gdexp.store.curves import thinned
from gdexp.store.provenance import located, plugin_targets
from gdexp.store.sweeps import Sweep
from gdexp.views.figures.catalog import Catalog
from gdexp.views.figures.scene import Scene

if TYPE_CHECKING:
    from gdexp.engine.problem import Problem

_SAME_THETA = 1e-6  # No figure would show a smaller difference, relative to θ's largest entry.


def catalog_of(sweep: Sweep) -> Catalog:
    """The sweep's figures, with those that go back to its data."""
    return Catalog(sweep, lambda run: scene_of(run, sweep.places))


def scene_of(run: Run, places: list[Path]) -> Scene | None:
    """Set the run's problem up again. None if its data or its plug-in has changed or gone."""
    from gdexp.engine.threads import one_blas_thread
    from gdexp.runner.execute import ProblemCache

    config, root = located(run.config, places)
    inputs = Digests().of(config, root)
    changed = inputs.data and inputs.data != run.tags["gdexp.data_digest"]
    edited = plugin_targets(run.config) and inputs.code != run.tags["gdexp.code_digest"]
    if inputs.failure or changed or edited:
        return None
    cache = ProblemCache()
    try:
        with one_blas_thread():
            problem = cache.set_up(Job(config, root, 0))
    except GdexpError:
        return None
    return Scene(problem, cache.data, partial(_repeated_curve, problem, root))


def _repeated_curve(problem: "Problem", root: Path, run: Run, theta: Any) -> dict[str, Any] | None:
    """Repeat the run and return its curve, or None unless it ends at the recorded step and θ."""
    from gdexp.engine.threads import one_blas_thread
    from gdexp.solver.intervals import with_values
    from gdexp.solver.solve import solve

    try:
        optimizer: Any = with_values(build(run.config, "optimizer", root), run.tuned_values)
        if getattr(optimizer, "is_tuned", False):
            optimizer = optimizer.at_rate(run.metrics["lr"])
        with one_blas_thread():
            outcome = solve(problem, optimizer, run.config["seed"])
    except (Exception, SystemExit):  # A plug-in may have been edited or removed since.
        return None
    theta = np.ravel(theta)
    near = theta.size == outcome.theta.size and np.allclose(
        outcome.theta.ravel(), theta, rtol=0, atol=_SAME_THETA * np.abs(theta).max()
    )
    is_same = near and outcome.metrics["iterations"] == run.metrics["iterations"]
    return thinned(outcome.curve) if is_same else None
