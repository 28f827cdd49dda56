from dataclasses import dataclass
from typing import Annotated, ClassVar

from pydantic import Field

from gdexp.errors import GdexpError
from gdexp.settings import Finite, Settings
from gdexp.text import count, listing

Point = Annotated[list[Finite] | None, "a list with a number for each variable, or null"]


@dataclass(frozen=True, kw_only=True)
class Formula(Settings):
    """A function as people type it. Its variables go in alphabetical order.

    `minimum` is its lowest value and `minimizer` the place of that. Either may be rounded, since
    `reference/functions/formulas.py` checks and refines them.
    """

    group = "objective"
    unstored: ClassVar = {"start": None, "minimum": None, "minimizer": None}

    f: Annotated[str, Field(max_length=2000), "a formula of at most 2,000 characters"] = (
        "x^2+10*y^2"
    )
    start: Point = None
    minimum: Annotated[Finite | None, "the lowest value of f, or null"] = None
    minimizer: Point = None

    def __post_init__(self) -> None:
        from gdexp.objectives.notation import parse

        super().__post_init__()
        variables = parse(self.f).variables
        for key, point in (("start", self.start), ("minimizer", self.minimizer)):
            if point is not None and len(point) != len(variables):
                raise GdexpError(
                    f"objective.{key} has {count(len(point), 'number')}. Give one for each "
                    f"variable of objective.f: {listing(variables)}."
                )
