"""Which methods are drawn with which loss, layout and penalty.

Each such combination is compiled apart, in a second or two, and that is most of a short audit's
time. So only least squares and the logistic loss meet every method in every way. All other choices,
such as weights, l2, batch sizes and schedules, need no compiling and are drawn freely.
"""

from typing import NamedTuple

from tests.audit.cases import BUILT_IN, PLUG_INS

# Plain and sampled steps have the most verdicts to tell apart, so they come more often.
ALL = *BUILT_IN, *PLUG_INS, "batch", "sgd"
PROXIMAL = "batch", "fista", "saga", "coordinate", "analytic", "my_batch"
ON_WHOLE_TABLES = tuple(name for name in ALL if name not in ("saga", "coordinate", "analytic"))
ON_FUNCTIONS = tuple(name for name in ON_WHOLE_TABLES if not name.endswith(("sgd", "svrg")))
DENSE, SPARSE, BOTH = ("dense",), ("sparse",), ("dense", "sparse")


class Combination(NamedTuple):
    loss: str
    layouts: tuple
    term: str | None  # the part of the penalty that needs a proximal step
    methods: tuple
    share: float  # how often it is drawn, beside the others


COMBINATIONS = [
    Combination("least_squares", BOTH, None, ALL, 20),
    Combination("least_squares", BOTH, "l1", PROXIMAL, 4),
    Combination("least_squares", DENSE, "bounds", (*PROXIMAL, "svrg"), 5),
    Combination("least_squares", SPARSE, "bounds", ("batch", "saga", "svrg", "analytic"), 2),
    Combination("logistic", BOTH, None, ALL, 20),
    Combination("logistic", BOTH, "l1", PROXIMAL, 4),
    Combination("logistic", DENSE, "bounds", ("batch", "coordinate", "analytic"), 4),
    Combination("huber", DENSE, None, ALL, 7),
    Combination("huber", SPARSE, "l1", ("batch", "coordinate", "analytic"), 2),
    Combination("poisson", DENSE, None, ALL, 10),
    Combination("poisson", SPARSE, None, ("batch", "saga", "analytic"), 2),
    Combination("poisson", DENSE, "bounds", ("batch", "fista", "analytic"), 3),
    # Users' losses of one row share their compiled code.
    Combination("squared_hinge", DENSE, None, ALL, 3),
    Combination("squared_hinge", SPARSE, "bounds", ("batch", "saga", "analytic"), 1),
    Combination("log_cosh", DENSE, None, ALL, 2),
    Combination("log_cosh", SPARSE, "bounds", ("batch", "saga", "analytic"), 1),
    Combination("cauchy", DENSE, None, ALL, 2),
    Combination("pinball", DENSE, None, ALL, 2),
    Combination("group_lasso", DENSE, "group_l1", ("batch", "fista", "my_batch", "analytic"), 3),
    Combination("table_huber", BOTH, None, ON_WHOLE_TABLES, 2),
    Combination("table_log_cosh", BOTH, None, ON_WHOLE_TABLES, 1),
    Combination("table_cauchy", BOTH, None, ON_WHOLE_TABLES, 2),
]


def drawn_methods(fit):
    """The methods that are drawn for this problem, which may be none."""
    term = "bounds" if fit.is_bounded else "group_l1" if fit.group_l1 else "l1" if fit.l1 else None
    layout = "sparse" if fit.sparse else "dense"
    return [
        method
        for each in COMBINATIONS
        if (each.loss, each.term) == (fit.loss, term) and layout in each.layouts
        for method in each.methods
        # Under `sum`, a plug-in's sampled gradient is not that of `sgd`.
        if (method, fit.reduction) != ("my_sgd", "sum")
    ]
