"""Which column of new rows holds each input of a fit."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from gdexp.data.recipe import Numbered, Recipe
from gdexp.engine.arrays import Indices
from gdexp.errors import GdexpError
from gdexp.text import count, listing

if TYPE_CHECKING:
    from gdexp.tables.table import Table


def own_width(recipe: Recipe) -> int:
    """How many columns the training table had beside its target and its weights."""
    if recipe.libsvm_indices:
        first, last = recipe.libsvm_indices
        return last - first + 1
    if not recipe.columns:
        return len(recipe.inputs)
    return len(recipe.columns) - 1 - (recipe.weight is not None)


def by_name(recipe: Recipe, table: "Table") -> list[int] | None:
    """Each input's column. None if some are absent, but the fit's names were only x0, x1, …"""
    from gdexp.tables.table import find

    wanted = [source.name for source in recipe.inputs]
    exact = {name: j for j, name in enumerate(table.names)}
    found = [exact[name] if name in exact else find(table.names, name) for name in wanted]
    absent = [name for name, j in zip(wanted, found, strict=True) if j is None]
    if absent and recipe.named:
        raise GdexpError(
            f"{table.source} lacks the {'columns' if absent[1:] else 'column'} "
            f"{listing(absent)}, which the fit needs. It has {listing(table.names)}."
        )
    return None if absent else [j for j in found if j is not None]


def by_position(
    recipe: Recipe, width: int, source: str, may_hold_target: bool, doubtful: bool = False
) -> Indices:
    """Each input's column where either side has no names, so that only the width can tell.

    A `doubtful` table may have had names that were not recognized, and is refused.
    """
    if recipe.libsvm_indices and (indices := _indices(recipe)) is not None:
        # The matrix of a LIBSVM file has a column for every index, whether it is used or not.
        first, last = recipe.libsvm_indices
        if not doubtful and 0 <= width - own_width(recipe) <= may_hold_target:
            return indices - first
        expected = f"x{first} to x{last}"
    elif width == len(recipe.inputs) and not doubtful:
        return np.arange(width)
    else:
        wanted = [given.name for given in recipe.inputs]
        # One column fewer may mean no target or no weights, which can put the inputs differently.
        readings = {
            tuple(places[name] for name in wanted)
            for places in _layouts(recipe, may_hold_target)
            if len(places) == width
        }
        if len(readings) == 1 and not doubtful:
            return np.array(readings.pop(), int)
        expected = listing(wanted)
    raise GdexpError(
        f"Cannot match the {count(width, 'column')} of {source} to the fit. "
        f"Give it a header, or exactly these columns in order: {expected}."
    )


def _layouts(recipe: Recipe, may_hold_target: bool) -> Iterator[dict[str, int]]:
    """Where the training table's columns would be, with and without its target and weights."""
    everything = recipe.columns or [*(given.name for given in recipe.inputs), recipe.target]
    for absent_target in [recipe.target, None] if may_hold_target else [recipe.target]:
        for absent_weight in (recipe.weight, None):
            names = [name for name in everything if name not in (absent_target, absent_weight)]
            yield {name: j for j, name in enumerate(names)}


def by_index(recipe: Recipe, present: Indices) -> Indices | None:
    """Each input's place among ascending LIBSVM indices, or -1. None if inputs have other names."""
    if (indices := _indices(recipe)) is None:
        return None
    return np.where(np.isin(indices, present), np.searchsorted(present, indices), -1)


def check_indices(recipe: Recipe, present: Indices, source: str) -> None:
    """A table without a header counts its columns from 0, and most LIBSVM files from 1."""
    if not recipe.named and 0 not in present:
        raise GdexpError(
            f"The fit numbers its columns from x0, and {source} has no index 0. Give the rows as "
            "the fit had them, in a table without a header."
        )


def _indices(recipe: Recipe) -> Indices | None:
    """The number of each input, if all are called x1, x2 and so on."""
    if isinstance(recipe.inputs, Numbered):
        return np.array(recipe.inputs.numbers, int)
    if all(re.fullmatch(r"x[0-9]{1,10}", source.name) for source in recipe.inputs):
        return np.array([int(source.name[1:]) for source in recipe.inputs], int)
    return None
