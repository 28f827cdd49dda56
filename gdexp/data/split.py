"""Which rows are held out for scoring."""

import numpy as np

from gdexp.data.datasets import Dataset
from gdexp.engine.arrays import Array, Indices, Mask
from gdexp.errors import GdexpError
from gdexp.text import count


def held_out(y: Array, settings: Dataset, classifies: bool) -> Mask:
    """Which rows are for testing. With classes, every seed holds out as many of each."""
    by_class = classifies and settings.stratify
    groups = y.astype(int) if by_class else np.zeros(len(y), int)
    sizes, wanted = np.bincount(groups), round(settings.test_fraction * len(y))
    quotas = _quotas(sizes, settings.test_fraction, wanted)
    if wanted == len(y) or not quotas.any():
        raise GdexpError(
            f"dataset.test_fraction={settings.test_fraction} of {len(y):,} rows leaves one "
            "side of the split empty. Choose a fraction nearer to 0.5, or 0."
        )
    draws = np.random.default_rng([settings.seed, 1]).permutation(len(y))
    if not by_class:
        return np.asarray(draws < wanted)
    chosen = np.zeros(len(y), bool)
    for group in np.flatnonzero(quotas):
        members = np.flatnonzero(groups == group)
        chosen[members[np.argpartition(draws[members], quotas[group])[: quotas[group]]]] = True
    return chosen


def fold_numbers(y: Array, settings: Dataset, classifies: bool) -> tuple[Indices, list[str]]:
    """The fold that holds each row out, and notices. Each class is dealt evenly among the folds.

    A class's only row gets −1, for no fold, since no fit without it could predict it.
    """
    folds, notices = settings.folds or 0, []
    order = np.random.default_rng([settings.seed, 2]).permutation(len(y))
    if classifies and settings.stratify:
        classes = y.astype(int)
        sizes = np.bincount(classes)
        order = order[np.argsort(classes[order], kind="stable")]
        order = order[sizes[classes[order]] > 1]
        if lone := len(y) - len(order):
            notices.append(
                f"A class's only row is never held out, so the folds skip {count(lone, 'row')}."
            )
        if len(rare := sizes[(sizes > 1) & (sizes < folds)]):
            notices.append(
                f"A class has only {rare.min()} rows, so some of the {folds} folds hold none of it."
            )
    if len(order) < folds:
        raise GdexpError(
            f"dataset.folds={folds} needs a row for each fold, but only {len(order):,} can be held "
            "out. Use fewer folds, or more rows."
        )
    numbers = np.full(len(y), -1)
    numbers[order] = np.arange(len(order)) % folds
    return numbers, notices


def _quotas(sizes: Indices, fraction: float, wanted: int) -> Indices:
    """Each class's share of the wanted rows, by largest remainders. No class gives its last row."""
    most = np.maximum(sizes - 1, 0)
    quotas = np.minimum(np.floor(fraction * sizes).astype(int), most)
    by_remainder = np.argsort(quotas - fraction * sizes, kind="stable")
    with_room = by_remainder[(quotas < most)[by_remainder]]
    quotas[with_room[: wanted - quotas.sum()]] += 1
    return np.asarray(quotas)
