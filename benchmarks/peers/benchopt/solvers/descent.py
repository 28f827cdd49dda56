from typing import Any, ClassVar

import numpy as np
from benchopt import BaseSolver


class Solver(BaseSolver):
    name = "descent"
    sampling_strategy = "run_once"
    parameters: ClassVar = {"lr": [0.1], "tol": [1e-8]}

    def set_objective(self, x: Any, y: Any) -> None:
        self.x, self.y = x, y

    def run(self, _: Any) -> None:
        self.theta = np.zeros(self.x.shape[1])
        for _ in range(100_000):
            change = (self.x @ self.theta - self.y) @ self.x * (self.lr / len(self.y))
            self.theta -= change
            if np.linalg.norm(change) < self.tol:
                break

    def get_result(self) -> dict[str, Any]:
        return {"theta": self.theta}
