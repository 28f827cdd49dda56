"""How a run can end."""

from enum import StrEnum, auto


class Status(StrEnum):
    DIVERGED = auto()
    NO_OPTIMUM = auto()
    CONVERGED = auto()
    LOCAL_MINIMUM = auto()
    NOISE_FLOOR = auto()
    OSCILLATING = auto()
    STALLED = auto()
    MAX_ITER = auto()
    # These have no result.
    PENDING = auto()
    SKIPPED = auto()
    FAILED = auto()
