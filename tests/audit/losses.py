"""The losses that are drawn: what gdexp is given, and what mathematics says about each."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import gdexp
from tests.audit import plugins, row_losses


@dataclass(frozen=True)
class Loss:
    objective: type  # what gdexp is given
    formula: Callable  # the oracle's own
    max_curvature: float | None
    # Whether it is gdexp's own, a user's loss of one row, or a user's loss of a whole table.
    form: Literal["built-in", "row", "table"] = "built-in"
    target: Literal["real", "counts", "two classes", "classes"] = "real"
    scales_target: bool = False
    bounded_slope: bool = False
    convex: bool = True
    smooth: bool = True
    strictly_convex: bool = False


LOSSES = {
    "least_squares": Loss(
        gdexp.LeastSquares, row_losses.least_squares, 1, scales_target=True, strictly_convex=True
    ),
    "logistic": Loss(
        gdexp.Logistic,
        row_losses.logistic,
        0.25,
        target="classes",
        bounded_slope=True,
        strictly_convex=True,
    ),
    "huber": Loss(gdexp.Huber, row_losses.huber, 1, scales_target=True, bounded_slope=True),
    "poisson": Loss(gdexp.Poisson, row_losses.poisson, None, target="counts", strictly_convex=True),
    "squared_hinge": Loss(plugins.SquaredHinge, row_losses.squared_hinge, 2, "row", "two classes"),
    "log_cosh": Loss(plugins.LogCosh, row_losses.log_cosh, 1, "row", bounded_slope=True),
    "cauchy": Loss(plugins.Cauchy, row_losses.cauchy, 2, "row", bounded_slope=True, convex=False),
    "pinball": Loss(
        plugins.Pinball, row_losses.pinball, None, "row", bounded_slope=True, smooth=False
    ),
    "group_lasso": Loss(plugins.GroupLasso, row_losses.least_squares, 1, "row"),
    "table_huber": Loss(plugins.TableHuber, row_losses.huber, 1, "table", bounded_slope=True),
    "table_log_cosh": Loss(
        plugins.TableLogCosh, row_losses.log_cosh, 1, "table", bounded_slope=True
    ),
    "table_cauchy": Loss(
        plugins.TableCauchy, row_losses.cauchy, 2, "table", bounded_slope=True, convex=False
    ),
}
