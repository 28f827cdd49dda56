"""η from step to step."""

import math

_KINDS = "constant", "inverse_time", "cosine"


class Schedule:
    def __init__(self, name: str, lr: float, decay: float, per_pass: int, total: int) -> None:
        """`per_pass` steps take every row once, and `total` reach the cap."""
        self.name, self.kind, self.lr, self.decay = name, _KINDS.index(name), float(lr), decay
        self.per_pass, self.total, self.done = per_pass, total, 0

    def at(self, step: int) -> float:
        """η for the update that follows `step` earlier ones."""
        if self.kind == 0:
            return self.lr
        if self.kind == 1:
            return self.lr / (1 + self.decay * step / self.per_pass)
        return self.lr * (1 + math.cos(math.pi * step / self.total)) / 2

    def next(self) -> float:
        self.done += 1
        return self.at(self.done - 1)
