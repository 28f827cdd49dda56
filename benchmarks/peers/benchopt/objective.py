"""Least squares for benchopt, which compares solvers but tracks nothing."""

from typing import Any

from benchopt import BaseObjective


class Objective(BaseObjective):
    name = "least squares"

    def set_data(self, x: Any, y: Any) -> None:
        self.x, self.y = x, y

    def get_objective(self) -> dict[str, Any]:
        return {"x": self.x, "y": self.y}

    def evaluate_result(self, theta: Any) -> float:
        return float(((self.x @ theta - self.y) ** 2).mean() / 2)

    def get_one_result(self) -> dict[str, Any]:
        return {"theta": self.x[0] * 0}
