"""Settings of the datasets."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from gdexp.settings import Count, Flag, NonNegative, Seed, Settings, Share
from gdexp.tables.reading import Column, Reading

Columns = Annotated[list[Column] | Column | None, "a list of column names or positions"]
FoldCount = Annotated[int, Field(ge=2, le=1000)]  # Each fold is a fit of its own.


@dataclass(frozen=True, kw_only=True)
class Dataset(Settings):
    """How columns become the design matrix."""

    group = "dataset"
    # Runs of formats 1 and 2 lack these keys, and were prepared as if they were false.
    newer_keys: ClassVar = "stratify", "drop_counters", "drop_sums", "cross_categories"
    unstored: ClassVar = {"sample_weight": None, "class_weight": None, "folds": None}

    intercept: Flag = True
    degree: Annotated[int, Field(ge=1, le=100), "a whole number from 1 to 100"] = 1
    interactions: Flag = False
    standardize: Flag = True
    test_fraction: Share = 0.0
    folds: Annotated[FoldCount | None, "a whole number from 2 to 1,000, or null"] = None
    stratify: Flag = True
    seed: Seed = 0
    class_weight: Annotated[Literal["balanced"] | None, "balanced or null"] = None

    def in_force(self) -> dict[str, Any]:
        used = super().in_force()
        if self.degree == 1:
            del used["interactions"]
        if not used.get("interactions"):
            used.pop("cross_categories", None)
        if not (self.test_fraction or self.folds):
            del used["stratify"]
        return used


@dataclass(frozen=True, kw_only=True)
class Synthetic(Dataset):
    """Regression data whose Hessian has eigenvalues from 1 to `condition`."""

    standardize: Flag = False
    n_samples: Annotated[Count, Field(ge=2), "a whole number from 2 to 1e15"] = 1000
    n_features: Count = 10
    noise: NonNegative = 0.1
    condition: Annotated[float, Field(ge=1, le=1e20), "a number from 1 to 1e20"] = 10.0
    density: Annotated[float, Field(gt=0, le=1), "a number above 0, and at most 1"] = 1.0
    classes: Flag = False

    unstored: ClassVar = Dataset.unstored | {"density": density, "classes": classes}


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
class OwnTable(Dataset):
    """A user's table, in a file or in memory."""

    cross_categories: Flag = True
    drop_counters: Flag = True
    drop_sums: Flag = True


@dataclass(frozen=True, kw_only=True)
class File(OwnTable, Reading):
    """A user's table in a file."""

    target: Annotated[Column | None, "one column's name or position"] = None
    sample_weight: Annotated[Column | None, "one column's name or position"] = None
    features: Columns = None
    exclude: Columns = None
    categorical: Columns = None
    positive: Annotated[str | None, "one of the two labels"] = None
