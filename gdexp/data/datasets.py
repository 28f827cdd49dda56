"""Settings of the datasets."""

from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from gdexp.settings import Count, Flag, NonNegative, Seed, Settings, Share
from gdexp.tables.reading import Column, Reading

Columns = Annotated[list[Column] | Column | None, "a list of column names or positions"]


@dataclass(frozen=True, kw_only=True)
class Dataset(Settings):
    """How columns become the design matrix."""

    group = "dataset"

    intercept: Flag = True
    degree: Annotated[int, Field(ge=1, le=100), "a whole number from 1 to 100"] = 1
    interactions: Flag = False
    standardize: Flag = True
    test_fraction: Share = 0.0
    seed: Seed = 0

    def in_force(self) -> dict[str, Any]:
        used = super().in_force()
        if self.degree == 1:
            del used["interactions"]
        return used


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
class Iris(Dataset):
    """Fisher's 150 flowers of three species, as scikit-learn ships them."""


@dataclass(frozen=True, kw_only=True)
class Digits(Dataset):
    """Alpaydin and Kaynak's 1,797 handwritten digits, as scikit-learn ships them."""


@dataclass(frozen=True, kw_only=True)
class File(Dataset, Reading):
    """A user's table."""

    target: Annotated[Column | None, "one column's name or position"] = None
    features: Columns = None
    exclude: Columns = None
    categorical: Columns = None
    positive: Annotated[str | None, "one of the two labels"] = None
