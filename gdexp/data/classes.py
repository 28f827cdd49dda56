"""A target's labels as classes."""

from dataclasses import replace

import numpy as np

from gdexp.data.recipe import Data
from gdexp.engine.arrays import Array
from gdexp.errors import GdexpError
from gdexp.objectives.links import Link
from gdexp.redaction import screen_only
from gdexp.text import listing, number_text

MOST_CLASSES = 100  # A target with more values is far likelier a quantity or an ID than classes.


def numeric_classes(values: Array) -> tuple[Array, list[str]]:
    """Each row's class, counted from 0, and the label of each class."""
    levels = np.unique(values)
    labels = [number_text(level + 0.0) for level in levels[: MOST_CLASSES + 1]]
    unspelled = [""] * (len(levels) - len(labels))  # So many are refused anyway.
    return np.searchsorted(levels, values).astype(float), labels + unspelled


def class_notices(codes: Array, labels: list[str], where: str) -> list[str]:
    """The notices about these classes. It raises an error if they are a likely mistake."""
    sizes, shown = np.bincount(codes.astype(int)), listing(labels, 6)
    if len(labels) < 2:
        raise GdexpError(
            f"A classifier needs two classes or more, but {where} has only "
            f"{screen_only(shown, 'one')}. Check dataset.target."
        )
    if len(labels) == 2:
        return []
    if (sizes > 1).sum() == 2:
        strays = listing((label for label, size in zip(labels, sizes, strict=True) if size == 1), 6)
        raise GdexpError(
            f"{where} has two classes, and labels that occur once{screen_only(f': {strays}')}. "
            "Mend those, or check dataset.target."
        )
    if len(labels) > min(MOST_CLASSES, len(codes) / 2):
        raise GdexpError(
            f"{where} has {len(labels):,} values in {len(codes):,} rows"
            f"{screen_only(f' ({shown})')}, too many to be classes. For a quantity use "
            "objective=least_squares, or check dataset.target."
        )
    tally = listing((f"{label} ({size:,})" for label, size in zip(labels, sizes, strict=True)), 12)
    return [f"Softmax over {len(labels)} classes: {tally}."]


def with_positive(data: Data, positive: str | None, link: Link) -> Data:
    """The data with its two classes so ordered that `positive`, if it is given, is the second."""
    classes = data.recipe.classes or []
    if positive is not None:
        from gdexp.tables.columns import Labels, spelling

        if len(classes) != 2:
            raise GdexpError(
                "dataset.positive needs two classes, and a classifier such as objective=logistic. "
                "Remove it."
            )
        if np.isnan(code := Labels([spelling(positive)], np.zeros(1)).among(classes)[0]):
            raise GdexpError(
                f"dataset.positive={positive} is no class. Choose {' or '.join(classes)}."
            )
        if code == 0:
            classes = classes[::-1]
            data = replace(data, y=1 - data.y, recipe=replace(data.recipe, classes=classes))
    if len(classes) == 2:
        subject = "Probabilities are of" if link == "logit" else "A positive score predicts"
        data.notices.append(f"{subject} class {classes[1]}, against {classes[0]}.")
    return data
