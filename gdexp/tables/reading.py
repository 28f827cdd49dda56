"""The keys that say how to read a table."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field, StrictBool

from gdexp.settings import Count, Finite, Settings

Column = int | str


@dataclass(frozen=True, kw_only=True)
class Reading(Settings):
    """What a table file cannot tell about itself."""

    group = "dataset"

    path: Annotated[str, Field(min_length=1), "the path of a table file"]
    header: Annotated[
        StrictBool | Count | Literal["auto"], "auto, true, false or the header's row number"
    ] = "auto"
    decimal: Annotated[Literal["auto", "point", "comma"], "auto, point or comma"] = "auto"
    encoding: Annotated[str, "auto or the name of a text encoding, such as gbk"] = "auto"
    sheet: Annotated[Column | None, "a sheet's name or position"] = None
    na_values: Annotated[
        list[Finite | str] | Finite | str | None, "a list of cells that mean missing"
    ] = None


def as_list(value: list[Column] | Column | list[float | str] | float | None) -> list[str | float]:
    """Keys that take a list also take one item, or nothing."""
    if value is None:
        return []
    return list(value) if isinstance(value, list) else [value]
