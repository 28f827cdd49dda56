"""The `report` keys that choose a sweep's figures and how they look."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints

from gdexp.settings import Finite, Settings, keys
from gdexp.text import printable

T = TypeVar("T")

AXIS_KEYS = "xscale", "yscale", "xlim", "ylim"
_LEAST_INCHES, _MOST_INCHES = 1.5, 40  # The axes' numbers need the first; a poster is the second.


def _as_list(names: Any) -> Any:
    return [names] if isinstance(names, str) else names


def _rising(ends: tuple[float | None, float | None]) -> tuple[float | None, float | None]:
    low, high = ends
    if low is not None and high is not None and low >= high:
        raise ValueError
    return ends


Names = Annotated[list[str], BeforeValidator(_as_list)]
Inches = Annotated[float, Field(ge=_LEAST_INCHES, le=_MOST_INCHES)]
Label = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1), AfterValidator(printable)
]
Scale = Annotated[Literal["linear", "log"] | None, "linear or log"]
Limits = Annotated[
    Annotated[tuple[Finite | None, Finite | None], AfterValidator(_rising)] | None,
    "a lower and a higher end, such as [0,50] or [1e-10,null]",
]


@dataclass(frozen=True, kw_only=True)
class Style(Settings):
    group = "report"

    figures: Annotated[
        Annotated[Names, Field(min_length=1)] | None, "a list of names, such as [gap_passes,path]"
    ] = None
    size: Annotated[
        tuple[Inches, Inches] | None,
        f"a width and a height from {_LEAST_INCHES} to {_MOST_INCHES} inches, such as [3.3,2.4]",
    ] = None
    xscale: Scale = None
    yscale: Scale = None
    xlim: Limits = None
    ylim: Limits = None
    order: Annotated[Names | None, "a list of methods, such as [mine,sgd]"] = None
    labels: Annotated[
        dict[str, Label], "some text for each method, as in report.labels.sgd=SGD"
    ] = field(default_factory=dict)

    @property
    def chosen(self) -> dict[str, Any]:
        """The keys that are set."""
        return {key: value for key in keys(Style) if (value := getattr(self, key))}

    @property
    def framed(self) -> list[str]:
        """The figures to which scales and limits apply. No limits would suit them all."""
        return self.figures or ["gap_passes"]

    @property
    def limits(self) -> tuple[Limits, Limits]:
        return self.xlim, self.ylim

    def ordered(self, items: Iterable[T], method_of: Callable[[T], str]) -> list[T]:
        """The items of the methods in `order` first, and the others as they were."""
        places = [self.labels.get(name, name) for name in self.order or ()]
        return sorted(items, key=lambda item: [*places, name := method_of(item)].index(name))
