"""The ways in which a run can end. docs/mathematics.md defines each one exactly."""

from enum import StrEnum, auto


class Status(StrEnum):
    DIVERGED = auto()  # The loss grows without bound.
    NO_OPTIMUM = auto()  # The loss keeps falling, and has no minimum.
    CONVERGED = auto()  # The stop rule was met at the lowest minimum that is known.
    LOCAL_MINIMUM = auto()  # It settled in a minimum, and a lower one is known.
    NOISE_FLOOR = auto()  # Sampling noise keeps it from getting closer.
    OSCILLATING = auto()  # It stays bounded, but does not settle.
    STALLED = auto()  # The stop rule was met away from any minimum.
    MAX_ITER = auto()  # It was still on its way when a cap ended it.
    # A run with one of these has no result.
    PENDING = auto()
    SKIPPED = auto()
    FAILED = auto()
