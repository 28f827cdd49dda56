"""Settings of the datasets."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field, StrictBool

from gdexp.settings.base import Count, Finite, Flag, NonNegative, Seed, Settings, Share

Column = int | str
Columns = Annotated[list[Column] | Column | None, "a list of column names or positions"]


@dataclass(frozen=True, kw_only=True)
class Dataset(Settings):
    """How columns become the design matrix."""

    group = "dataset"

    intercept: Flag = True
    degree: Annotated[int, Field(ge=1, le=100), "a whole number from 1 to 100"] = 1
    standardize: Flag = True
    test_fraction: Share = 0.0
    seed: Seed = 0


@dataclass(frozen=True, kw_only=True)
class Synthetic(Dataset):
    """Regression data whose Hessian has eigenvalues from 1 to `condition`."""

    standardize: Flag = False
    n_samples: Annotated[Count, Field(ge=2), "a whole number from 2 to 1e15"] = 1000
    n_features: Count = 10
    noise: NonNegative = 0.1
    condition: Annotated[float, Field(ge=1, le=1e20), "a number from 1 to 1e20"] = 10.0


@dataclass(frozen=True, kw_only=True)
class Blobs(Dataset):
    """Two overlapping round clouds in the plane."""

    standardize: Flag = False
    n_samples: Annotated[Count, Field(ge=2), "a whole number from 2 to 1e15"] = 200
    separation: NonNegative = 2.5


@dataclass(frozen=True, kw_only=True)
class Diabetes(Dataset):
    """Efron, Hastie, Johnstone and Tibshirani's 442 patients, as scikit-learn ships them."""


@dataclass(frozen=True, kw_only=True)
class BreastCancer(Dataset):
    """Wolberg, Street and Mangasarian's 569 biopsies, as scikit-learn ships them."""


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


@dataclass(frozen=True, kw_only=True)
class File(Dataset, Reading):
    """A user's table."""

    target: Annotated[Column | None, "one column's name or position"] = None
    features: Columns = None
    exclude: Columns = None
    categorical: Columns = None


def as_list(value: list[Column] | Column | list[float | str] | float | None) -> list[str | float]:
    """Keys that take a list also take one item, or nothing."""
    if value is None:
        return []
    return list(value) if isinstance(value, list) else [value]
