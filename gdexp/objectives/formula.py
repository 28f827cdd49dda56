from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from gdexp.settings import Settings


@dataclass(frozen=True, kw_only=True)
class Formula(Settings):
    """A function as people type it. Its variables go in alphabetical order, and start at 1."""

    group = "objective"

    f: Annotated[str, Field(max_length=2000), "a formula of at most 2,000 characters"] = (
        "x^2+10*y^2"
    )

    def __post_init__(self) -> None:
        from gdexp.objectives.notation import parse

        super().__post_init__()
        parse(self.f)
