"""What an objective declares about its target, and the check that the data meets it."""

from typing import NamedTuple

import numpy as np

from gdexp.data.recipe import Data
from gdexp.errors import GdexpError
from gdexp.objectives.links import Link
from gdexp.objectives.row_loss import RowLoss, Target
from gdexp.redaction import screen_only
from gdexp.text import listing


class TargetFacts(NamedTuple):
    """All that preparing the data knows of an objective. Equal facts can share one design.

    The defaults are those of a user's `loss(theta, X, y)`, which declares nothing.
    """

    kind: Target = "real"
    link: Link = "identity"
    is_scalable: bool = False
    resists_outliers: bool = False
    classifies: bool = False
    takes_weights: bool = False

    @classmethod
    def of(cls, objective: object) -> "TargetFacts":
        if not isinstance(objective, RowLoss):
            return cls()
        return cls(
            objective.target,
            objective.link,
            objective.scales_with_target,
            objective.resists_outliers,
            objective.classifies,
            takes_weights=True,
        )


def check_target(data: Data, kind: Target) -> None:
    """Refuse a target that holds values for which the loss is not defined."""
    target, classes = data.recipe.target, data.recipe.classes or []
    if kind == "two classes" and len(classes) > 2:
        raise GdexpError(
            f"This objective takes two classes, but {data.origin.column(target)} has "
            f"{len(classes)}{screen_only(f' ({listing(classes, 6)})')}. Use objective=logistic "
            "for more, or check dataset.target."
        )
    if kind == "nonnegative":
        remedy = (
            "This objective takes counts, or other amounts of 0 or more. Mend the target, or "
            "choose another objective, such as least_squares."
        )
        data.origin.refuse_cells(target, data.y, data.y < 0, "is negative", remedy)


def check_training_target(data: Data, kind: Target) -> None:
    """Refuse a target that cannot be fitted once the test rows have been held out."""
    if kind == "nonnegative" and not np.any(data.y):
        raise GdexpError(
            f"The target {data.origin.column(data.recipe.target)} is 0 in every training row, and "
            "this objective needs a count above 0. Check the target."
        )
