"""What a result keeps of its problem, so that it can draw its path and its fit later."""

from dataclasses import dataclass
from typing import Any

from gdexp.data.prepare import Prepared
from gdexp.engine.problem import Problem
from gdexp.views.figures.fit import Rows, is_drawable, rows_to_draw
from gdexp.views.figures.scene import Scene

MOST_ROWS = 1_000_000  # Contours need the whole table, and a larger one is not worth its memory.


@dataclass(frozen=True)
class Backdrop:
    """Each part is None where its figure cannot be drawn, so that the table can be freed."""

    scene: Scene | None = None
    rows: Rows | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickled result is a model to pass on, so it holds no rows, and no user's function."""
        return Backdrop, ()


def backdrop_of(problem: Problem, data: Prepared | None, parameters: int) -> Backdrop:
    has_path = parameters <= 2 and (not data or data.design.count <= MOST_ROWS)
    return Backdrop(
        Scene(problem, None, _no_repeat) if has_path else None,
        rows_to_draw(data) if data and is_drawable(data.recipe) else None,
    )


def _no_repeat(*_: object) -> None:
    """A result has its whole curve."""
