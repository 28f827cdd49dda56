"""The sweep on stock Hydra, NumPy, scikit-learn and MLflow, written with care.

Each process reads the table once, and each run is logged in one batch with a thinned curve.
"""

from dataclasses import dataclass
from functools import cache

import hydra
import mlflow
import numpy as np
import pandas as pd
from hydra.core.config_store import ConfigStore
from mlflow.entities import Metric, Param
from numpy.typing import NDArray

Array = NDArray[np.float64]


@dataclass
class Options:
    table: str = "???"
    lr: float = 0.1
    tol: float = 1e-8
    sgd_epochs: int = 0  # 0 is batch descent


@cache
def design(path: str) -> tuple[Array, Array]:
    values = pd.read_parquet(path).to_numpy()
    return np.column_stack([np.ones(len(values)), values[:, :-1]]), values[:, -1].copy()


def batch_descent(x: Array, y: Array, options: Options) -> tuple[Array, list[float]]:
    lr, tol = options.lr, options.tol
    theta, curve, moved = np.zeros(x.shape[1]), [], np.inf
    while moved >= tol and len(curve) < 100_000:
        errors = x @ theta - y
        curve.append(float(errors @ errors) / len(y) / 2)
        change = (errors @ x) * (lr / len(y))
        theta, moved = theta - change, float(np.linalg.norm(change))
    return theta, curve


def stochastic_descent(x: Array, y: Array, options: Options) -> tuple[Array, list[float]]:
    from sklearn.linear_model import SGDRegressor

    model = SGDRegressor(
        fit_intercept=False, penalty=None, learning_rate="constant", eta0=options.lr
    )
    curve = [
        float(np.mean((model.partial_fit(x, y).predict(x) - y) ** 2)) / 2
        for _ in range(options.sgd_epochs)
    ]
    return model.coef_, curve


def run(options: Options) -> None:
    descend = stochastic_descent if options.sgd_epochs else batch_descent
    theta, curve = descend(*design(options.table), options)
    kept = sorted({int(step) - 1 for step in np.geomspace(1, len(curve), 200)})
    metrics = [Metric("loss", curve[step], 0, step) for step in kept]
    with mlflow.start_run() as active:
        params = [Param(key, str(getattr(options, key))) for key in Options.__annotations__]
        metrics.append(Metric("iterations", len(curve), 0, 0))
        mlflow.MlflowClient().log_batch(active.info.run_id, metrics, params)
        mlflow.log_dict({"theta": theta.tolist()}, "theta.json")


@hydra.main(None, "options", version_base="1.3")
def main(options: Options) -> None:
    # Imported by name, so that joblib's workers keep their table between jobs.
    from stock_sweep import run

    run(options)


if __name__ == "__main__":
    ConfigStore.instance().store("options", Options)
    main()
