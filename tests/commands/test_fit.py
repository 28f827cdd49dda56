import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import gdexp
from tests.support import CHECKOUT, X, Y, regression


def test_fit_loads_neither_mlflow_nor_hydra_and_writes_nothing(tmp_path):
    code = f"import sys; sys.path.insert(0, {str(CHECKOUT)!r}); import gdexp;"
    code += "gdexp.fit([1, 2, 4], [2, 3, 4]).predict([5]);"
    code += "assert not {'mlflow', 'hydra', 'omegaconf'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    assert not list(tmp_path.iterdir())


def test_frames_are_matched_by_name_and_text_becomes_levels():
    frame = pd.DataFrame({"面积": [*X, 6, np.nan], "kind": list("aabbaba")})
    price = pd.Series(1 + 2 * frame["面积"].fillna(0) + 5 * (frame["kind"] == "b"), name="price")
    with pytest.warns(UserWarning, match="Left out 1 row"):
        result = gdexp.fit(frame, price, gdexp.Analytic())
    assert dict(zip(result.names, result.theta, strict=True)) == pytest.approx(
        {"intercept": 1, "面积": 2, "kind=b": 5}
    )
    new = pd.DataFrame({"kind": ["b", "c"], "面积": [10, 1]})
    with pytest.warns(UserWarning, match="kind=c"):
        assert result.predict(new) == pytest.approx([26, np.nan], nan_ok=True)
    assert result.predict(new.iloc[0]) == pytest.approx([26])


def test_pandas_and_numpy_types_keep_their_meaning():
    frame = pd.DataFrame(
        {
            "code": pd.Categorical([1, 2, 3, 1, 2, 3, 1, 2]),
            "band": pd.cut(np.arange(8), 2),
            "wait": pd.to_timedelta([1, 5, 2, 8, 3, 9, 4, 4], unit="s"),
            "month": pd.period_range("2024-01", periods=8, freq="M"),
        }
    )
    y = 10 * (frame["code"] == 3) + 2 * frame["wait"].dt.total_seconds()
    with pytest.warns(UserWarning, match=r"dates\): month"):
        result = gdexp.fit(frame, y, gdexp.Analytic())
    assert result.theta == pytest.approx([0, 0, 10, 0, 2], abs=1e-12)
    with pytest.raises(gdexp.GdexpError, match="different orders"):
        gdexp.fit(frame.sort_values("wait"), y)
    with pytest.warns(UserWarning, match="Left out 1 row"):
        assert gdexp.fit(np.ma.masked_equal([*X, -999], -999), [*Y, 0]).theta == pytest.approx(
            [0.8, 2.2]
        )


def test_every_layout_of_the_same_numbers_gives_the_same_bits():
    x, y = regression(0)
    before, expected = x.copy(), gdexp.fit(x, y, gdexp.SGD()).theta.tolist()
    for same in (
        np.asfortranarray(x),
        x.tolist(),
        pd.DataFrame(x),
        x.astype(object),
        np.repeat(x, 2, axis=1)[:, ::2],
    ):
        assert gdexp.fit(same, y[:, None], gdexp.SGD()).theta.tolist() == expected
    assert x.flags.writeable
    assert (x == before).all()


def test_a_column_of_ones_does_not_split_the_intercept():
    with pytest.warns(UserWarning, match="constant"):
        result = gdexp.fit(np.column_stack([np.ones(5), X]), Y)
    assert result.theta == pytest.approx([0.8, 2.2])
    assert result.predict([[1, 10]]) == pytest.approx([22.8])


def test_one_row_is_fitted_exactly():
    with pytest.warns(UserWarning, match="constant"):
        result = gdexp.fit([[2.0]], [7.0])
    assert (result.status, result.theta.tolist()) == ("converged", [7.0])


@pytest.mark.parametrize("labels", [(0, 1), (-1, 1), ("no", "yes"), ("01", "02"), (False, True)])
def test_classes_come_back_as_they_were_given(labels):
    y = [labels[i] for i in (0, 0, 1, 0, 1, 1)]
    result = gdexp.fit(np.arange(100, 700, 100), y, objective=gdexp.Logistic())
    assert result.predict([0, 900]).tolist() == list(labels)
    assert result.predict_proba([350]) == pytest.approx([0.5])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gdexp.SGD(lr=-1), "optimizer.lr must be"),
        (lambda: gdexp.fit(X, Y[:3]), "one y for each row"),
        (lambda: gdexp.fit([], []), "shape"),
        (lambda: gdexp.fit([[1, 2], [3]], [1, 2]), "different lengths"),
        (lambda: gdexp.fit([1, np.inf, 3], [1, 2, 3]), "row 1: 'inf'"),
        (lambda: gdexp.fit(X * 1e200, Y), "overflow"),
        (lambda: gdexp.fit(X, Y, gdexp.SGD), "no optimizer"),
        (lambda: gdexp.fit(X, Y, objective=gdexp.Logistic()), "too many to be classes"),
        (lambda: gdexp.fit(X, Y, gdexp.Batch(init=[1])), "optimizer.init has 1 number"),
        (lambda: gdexp.fit(X, Y).predict(np.ones((2, 3))), "Cannot match"),
        (lambda: gdexp.fit(X, Y).predict(np.ones((2, 2))), "Cannot match"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(gdexp.GdexpError, match=message):
        call()


def test_running_out_of_memory_is_explained():
    class Greedy:
        def step(self, theta, objective):
            return np.ones(10**17)

    with pytest.raises(gdexp.GdexpError, match="out of memory"):
        gdexp.fit(X, Y, Greedy())


def test_the_thread_limit_reaches_the_pools_threads():
    # scikit-learn's OpenMP keeps a limit for each thread, as MKL does.
    code = """
import sklearn.cluster, threadpoolctl
from gdexp.engine.threads import over_rows
def threads(span=None):
    return {pool["num_threads"] for pool in threadpoolctl.threadpool_info()}
before = threads()
assert 2 in before and list(over_rows(threads, 2**20, 2)) == [{1}] * 4 and threads() == before
"""
    two = os.environ | {"OMP_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", code], cwd=CHECKOUT, env=two, check=True)
