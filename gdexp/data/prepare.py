"""From a dataset's settings, or from arrays, to a design that runs can share."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from gdexp.data.builtin import built_in
from gdexp.data.classes import with_positive
from gdexp.data.datasets import Dataset, File
from gdexp.data.folds import Folds, HeldOut
from gdexp.data.from_memory import from_memory
from gdexp.data.in_memory import InMemoryTable
from gdexp.data.recipe import Data, Recipe
from gdexp.data.sample import from_sample
from gdexp.data.split import fold_numbers, held_out
from gdexp.data.targets import TargetFacts, check_target, check_training_target
from gdexp.engine.design import Design
from gdexp.errors import GdexpError
from gdexp.redaction import on_record, screen_wordings


@dataclass(frozen=True)
class Prepared:
    design: Design
    recipe: Recipe
    notices: list[str]  # They are worded for the record, so they quote no cells.
    test: HeldOut | None
    folds: Folds | None
    screen_wordings: dict[str, str]  # The screen's wording of each notice that quotes cells there.


def load(settings: Dataset, path: Path | None, objective: Any) -> Prepared:
    """Prepare a configured dataset. `path` is where the file of a `File` dataset is."""
    facts = TargetFacts.of(objective)
    is_weighted = isinstance(settings, File) and settings.sample_weight is not None
    _check_weights_apply(settings, facts, is_weighted)
    if isinstance(settings, File) and path:
        data = _from_file(settings, path, facts.classifies)
        return _prepared(with_positive(data, settings.positive, facts.link), settings, facts)
    sample = built_in(settings)
    if facts.classifies and not sample.classes:
        raise GdexpError(
            "This objective needs classes, and this dataset's target is a quantity. "
            "Use dataset=blobs, dataset=breast_cancer or a file."
        )
    data = from_sample(sample if facts.classifies else sample._replace(classes=None), settings)
    return _prepared(data, settings, facts)


def from_arrays(
    x: InMemoryTable,
    y: InMemoryTable,
    settings: Dataset,
    objective: Any,
    positive: str | None = None,
    sample_weight: InMemoryTable | str | None = None,
) -> Prepared:
    """Prepare a Python caller's data. A `sample_weight` that is text names a column of x."""
    facts = TargetFacts.of(objective)
    _check_weights_apply(settings, facts, sample_weight is not None)
    data = from_memory(x, y, sample_weight, settings, facts.classifies)
    return _prepared(with_positive(data, positive, facts.link), settings, facts)


def _check_weights_apply(settings: Dataset, facts: TargetFacts, is_weighted: bool) -> None:
    if (is_weighted or settings.class_weight) and not facts.takes_weights:
        key = "sample_weight" if is_weighted else "class_weight"
        raise GdexpError(
            f"An objective with loss(theta, X, y) cannot take dataset.{key}. Write it as a loss of "
            "one row, with value(score, y) and derivative(score, y), or remove the weights."
        )
    if settings.class_weight and not facts.classifies:
        raise GdexpError(
            "dataset.class_weight=balanced needs classes, and this objective fits a quantity. "
            "Remove it, or choose a classifier such as objective=logistic."
        )


def _from_file(settings: File, path: Path, classifies: bool) -> Data:
    import pyarrow as pa

    from gdexp.data.selection import select
    from gdexp.data.sparse import select_sparse
    from gdexp.tables.libsvm import SparseTable
    from gdexp.tables.readers import read_table

    heading = settings.sample_weight if settings.target is None else settings.target
    table = read_table(path, settings, [] if heading is None else [heading])
    if isinstance(table, SparseTable):
        data = select_sparse(table, settings, classifies) or select(
            table.dense(), replace(settings, drop_sums=False), classifies
        )
        first, last = table.numbers[[0, -1]].tolist() if len(table.numbers) else (1, 0)
        data = replace(data, recipe=replace(data.recipe, libsvm_indices=[min(first, 1), last]))
    else:
        data = select(table, settings, classifies)
    del table
    pa.default_memory_pool().release_unused()
    return data


def _prepared(data: Data, settings: Dataset, facts: TargetFacts) -> Prepared:
    """Check the target, hold out the test rows, and make the design of the others."""
    check_target(data, facts.kind)
    test = folds = None
    if settings.test_fraction:
        chosen = held_out(data.y, settings, facts.classifies)
        data, test = data.of_rows(~chosen), HeldOut.of(data.of_rows(chosen))
    design_of = partial(_design, settings, facts)
    design = design_of(data)
    if settings.folds:
        numbers, about_folds = fold_numbers(data.y, settings, facts.classifies)
        folds = Folds(data, numbers, design_of)
        data.notices.extend(about_folds)
    if settings.class_weight:
        data.notices.append("Rows are weighted so that every class has the same total weight.")
    recipe = replace(data.recipe, link=facts.link)
    notices = list(dict.fromkeys(map(on_record, data.notices)))
    return Prepared(design, recipe, notices, test, folds, screen_wordings(data.notices))


def _design(settings: Dataset, facts: TargetFacts, data: Data) -> Design:
    check_training_target(data, facts.kind)
    return Design(
        data.x,
        data.y,
        intercept=settings.intercept,
        standardize=settings.standardize,
        classes=len(data.recipe.classes or ()),
        scale_target=facts.is_scalable,
        robust_target=facts.resists_outliers,
        sample_weights=data.weights,
        balanced=settings.class_weight == "balanced",
    )
