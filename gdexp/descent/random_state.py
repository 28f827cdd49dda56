"""The global random generators, which a plug-in may draw from."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

RandomState = tuple[Any, Any]  # of NumPy's global generator, and of Python's


def global_random_state() -> RandomState:
    return np.random.get_state(), random.getstate()


def _set_global_random_state(state: RandomState) -> None:
    np.random.set_state(state[0])
    random.setstate(state[1])


@contextmanager
def global_random_state_kept(meanwhile: RandomState | None = None) -> Iterator[None]:
    """Put the global generators back afterwards, since a copy of a plug-in may draw from them."""
    before = global_random_state()
    try:
        _set_global_random_state(meanwhile or before)
        yield
    finally:
        _set_global_random_state(before)
