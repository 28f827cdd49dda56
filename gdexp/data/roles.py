"""What the dataset's keys make of each column of a table: target, weight or possible feature."""

from typing import NamedTuple

from gdexp.data.datasets import File
from gdexp.errors import GdexpError
from gdexp.tables.columns import kind_of
from gdexp.tables.reading import as_list
from gdexp.tables.summary_rows import is_side_note
from gdexp.tables.table import Table, position


class Roles(NamedTuple):
    """Columns by their positions in the table."""

    target: int
    weight: int | None
    candidates: list[int]  # These become features, unless their cells turn out to be unsuited.
    categorical: set[int]  # These are categories, whatever they hold.


def roles_of(table: Table, settings: File) -> Roles:
    def named_in(key: str) -> list[int]:
        return [
            position(table.names, column, f"dataset.{key}", table.source, table.guessed_encoding)
            for column in as_list(getattr(settings, key))
        ]

    features, excluded, categorical, weights = map(
        named_in, ("features", "exclude", "categorical", "sample_weight")
    )
    if settings.target is None:
        target = _default_target(table, settings, {*features, *excluded, *weights})
    else:
        (target,) = named_in("target")
    if target in features:
        raise GdexpError(f"dataset.features holds the target {table.names[target]}. Remove it.")
    weight = weights[0] if weights else None
    for key, columns in (
        ("target", [target]),
        ("features", features),
        ("categorical", categorical),
    ):
        if weight is not None and weight in columns:
            raise weight_in_two_roles(table.names[weight], key)
    chosen = range(len(table.names)) if settings.features is None else dict.fromkeys(features)
    barred = {target, weight, *excluded}
    return Roles(target, weight, [j for j in chosen if j not in barred], set(categorical))


def weight_in_two_roles(name: str, key: str) -> GdexpError:
    return GdexpError(
        f"{name} is both dataset.sample_weight and in dataset.{key}, but a column of weights has "
        "no other use. Change one of the two keys."
    )


def _default_target(table: Table, settings: File, taken: set[int]) -> int:
    """The last column that holds values and has no other use."""
    for j in reversed(range(len(table.names))):
        is_free = not (j in taken or j in table.opaque or is_side_note(table, j))
        if is_free and kind_of(table, j, as_list(settings.na_values)) != "empty":
            return j
    raise GdexpError(f"No column of {table.source} is left to predict. Set dataset.target.")
