"""Whole paths, against closed forms and against slow, obvious loops."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import gdexp
from gdexp import SGD, Adam, Batch, LeastSquares, Logistic, Momentum, Nesterov
from tests.support import X, Y, permutation, regression, with_ones

seeds = st.integers(0, 10**6)


def raw(x, y, optimizer, objective=LeastSquares(), **more):  # noqa: B008
    return gdexp.fit(x, y, optimizer, objective, standardize=False, **more)


@given(
    seeds,
    st.sampled_from(["mean", "sum"]),
    st.sampled_from([0.0, 0.3]),
    st.sampled_from([1, 3, 30, 100]),
)
def test_batch_descent_follows_its_closed_form(seed, reduction, l2, columns):
    x, y = regression(seed, columns=columns)
    design, weight = with_ones(x), 1 / len(y) if reduction == "mean" else 1
    penalty = l2 * np.diag([0] + [1] * columns)
    hessian = weight * design.T @ design + penalty
    optimum = np.linalg.pinv(hessian, rcond=1e-12) @ (weight * design.T @ y)
    lr = 1.5 / np.linalg.eigvalsh(hessian)[-1]
    contraction = np.eye(columns + 1) - lr * hessian
    path = [optimum - np.linalg.matrix_power(contraction, k) @ optimum for k in range(41)]
    losses = [weight * np.sum((design @ t - y) ** 2) / 2 + t @ penalty @ t / 2 for t in path]

    result = raw(x, y, Batch(lr=lr, tol=0, max_iter=40), LeastSquares(reduction=reduction, l2=l2))
    assert_allclose(result.theta, path[-1], atol=1e-8)
    assert_allclose(result.curve["loss"], losses, rtol=1e-7)
    assert_allclose(result.curve["predicted_gap"], result.curve["gap"], rtol=1e-6, atol=1e-20)
    assert result.curve["step"].tolist() == list(range(41))


def slow_descent(x, y, optimizer, objective, seed, steps):
    """The papers' equations, one line each."""
    design, rows = with_ones(x), len(y)
    batch = getattr(optimizer, "batch_size", None) or rows
    per_epoch, random, batches = -(-rows // batch), np.random.default_rng(seed), []
    while len(batches) < steps:
        shuffled = batch < rows and optimizer.shuffle
        order = permutation(random, rows) if shuffled else np.arange(rows)
        batches += [order[start : start + batch] for start in range(0, rows, batch)]

    def gradient(theta, chosen):
        predictions = design[chosen] @ theta
        if isinstance(objective, Logistic):
            predictions = 1 / (1 + np.exp(-predictions))
        total = design[chosen].T @ (predictions - y[chosen])
        penalty = objective.l2 * np.concatenate([[0], theta[1:]])
        if objective.reduction == "sum":
            return total + len(chosen) / rows * penalty
        return total / len(chosen) + penalty

    theta = velocity = mean = square = np.zeros(design.shape[1])
    path = [theta]
    for k, chosen in enumerate(batches[:steps]):
        lr = (
            optimizer.lr
            * {
                "constant": 1,
                "inverse_time": 1 / (1 + optimizer.decay * k / per_epoch),
                "cosine": np.cos(np.pi / 2 * k / steps) ** 2,
            }[optimizer.schedule]
        )
        if isinstance(optimizer, Adam):
            g = gradient(theta, chosen)
            mean, square = 0.9 * mean + 0.1 * g, 0.999 * square + 0.001 * g**2
            unbiased = mean / (1 - 0.9 ** (k + 1)), square / (1 - 0.999 ** (k + 1))
            theta = theta - lr * unbiased[0] / (np.sqrt(unbiased[1]) + 1e-8)
        elif isinstance(optimizer, Nesterov):
            velocity = 0.9 * velocity - lr * gradient(theta + 0.9 * velocity, chosen)
            theta = theta + velocity
        elif isinstance(optimizer, Momentum):
            theta = theta - lr * gradient(theta, chosen) + 0.9 * (theta - path[max(k - 1, 0)])
        else:
            theta = theta - lr * gradient(theta, chosen)
        path.append(theta)
    return np.array(path)


@pytest.mark.parametrize("method", [SGD, Momentum, Nesterov, Adam])
@pytest.mark.parametrize("loss", [LeastSquares, Logistic])
@given(
    seed=seeds,
    batch=st.sampled_from([1, 4, 7, 23, None]),
    shuffle=st.booleans(),
    schedule=st.sampled_from(["constant", "inverse_time", "cosine"]),
    reduction=st.sampled_from(["mean", "sum"]),
)
def test_methods_follow_their_equations(method, loss, seed, batch, shuffle, schedule, reduction):
    x, y = regression(seed, rows=23, columns=1)
    y = (y > np.median(y)) * 1.0 if loss is Logistic else y
    objective = loss(reduction=reduction, l2=0.2)
    optimizer = method(
        lr=0.002, batch_size=batch, shuffle=shuffle, schedule=schedule, tol=0, max_iter=90
    )
    curve = raw(x, y, optimizer, objective, seed=seed).curve
    expected = slow_descent(x, y, optimizer, objective, seed, 90)
    assert_allclose(np.column_stack([curve["theta_0"], curve["theta_1"]]), expected, atol=1e-11)


@pytest.mark.parametrize(
    ("rows", "columns", "epochs"), [(7, 2, 3000), (30_000, 3, 2), (3000, 300, 4)]
)
def test_row_order_carries_across_stretches(rows, columns, epochs):
    x, y = regression(1, rows, columns)
    optimizer = SGD(lr=1e-4, schedule="constant", tol=0, max_epochs=epochs)
    expected = slow_descent(x, y, optimizer, LeastSquares(), 5, rows * epochs)[-1]
    assert_allclose(raw(x, y, optimizer, seed=5).theta, expected, atol=1e-11)


@pytest.mark.parametrize("stop", ["step", "loss", "gradient", "gap"])
def test_a_stop_rule_ends_at_the_first_step_that_meets_it(stop):
    design = with_ones(X)
    path = slow_descent(X, Y, Batch(lr=0.1, schedule="constant"), LeastSquares(), 0, 2000)
    losses = np.sum((path @ design.T - Y) ** 2, axis=1) / 10
    measure = {
        "step": np.linalg.norm(np.diff(path, axis=0), axis=1),
        "loss": np.abs(np.diff(losses)),
        "gradient": np.linalg.norm((path @ design.T - Y) @ design / 5, axis=1)[1:],
        "gap": losses[1:] - 0.08,
    }[stop]
    assert raw(X, Y, Batch(lr=0.1, stop=stop, tol=1e-7)).iterations == 1 + np.argmax(measure < 1e-7)
    assert raw(X, Y, Batch(lr=0.1, stop=stop)).status == "converged"


def test_milestones_are_the_first_steps_that_close_the_gap():
    result = raw(X, Y, Batch(lr=0.01))
    path = slow_descent(X, Y, Batch(lr=0.01, schedule="constant"), LeastSquares(), 0, 3000)
    gaps = np.sum((path @ with_ones(X).T - Y) ** 2, axis=1) / 10 - 0.08
    for name, share in {"99": 1e-2, "99.99": 1e-4, "99.9999": 1e-6}.items():
        assert result.metrics[f"epochs_to_{name}"] == np.argmax(gaps <= share * gaps[0])


@given(
    seeds,
    st.sampled_from(["step", "loss", "gradient", "gap"]),
    st.integers(3, 12),
    st.floats(0.05, 1.95),
)
def test_theory_predicts_the_iterations_within_one(seed, stop, digits, share):
    x, y = regression(seed)
    largest = np.linalg.eigvalsh(np.corrcoef(x.T))[-1]
    result = gdexp.fit(x, y, Batch(lr=share / largest, stop=stop, tol=10.0**-digits))
    assert abs(result.metrics["predicted_iterations"] - result.iterations) <= 1
    assert result.metrics["L"] == pytest.approx(largest)


def test_optimal_rates_are_the_known_ones():
    low, high = np.linalg.eigvalsh(with_ones(X).T @ with_ones(X) / 5)
    assert raw(X, Y, Batch(lr="optimal")).metrics["lr"] == pytest.approx(2 / (high + low))
    metrics = raw(X, Y, Momentum(lr="optimal")).metrics
    assert metrics["lr"] == pytest.approx(4 / (high**0.5 + low**0.5) ** 2)
    assert metrics["beta"] == pytest.approx(((high**0.5 - low**0.5) / (high**0.5 + low**0.5)) ** 2)
    assert (metrics["mu"], metrics["condition_number"]) == pytest.approx((low, high / low))


@given(
    seeds,
    st.integers(-40, 40),
    st.integers(-40, 40),
    st.sampled_from([Batch(), Batch(lr=3), SGD(), Nesterov()]),
)
def test_rescaling_changes_neither_status_nor_iterations(seed, power, target_power, optimizer):
    x, y = regression(seed)
    scale = np.array([10.0**power, 1, 1])
    plain, scaled = (
        gdexp.fit(x, y, optimizer),
        gdexp.fit(x * scale, y * 10.0**target_power, optimizer),
    )
    assert (scaled.status, scaled.iterations) == (plain.status, plain.iterations)
    assert_allclose(scaled.theta[1:] * scale / 10.0**target_power, plain.theta[1:], rtol=1e-6)


def test_caps_may_be_fractions_of_an_epoch():
    x, y = regression(0, rows=100)
    assert gdexp.fit(x, y, SGD(max_epochs=0.3)).iterations == 30
    assert gdexp.fit(x, y, SGD(max_epochs=2.5, batch_size=30)).iterations == 10
    assert gdexp.fit(x, y, Batch(max_epochs=7, tol=0)).iterations == 7


def test_a_start_is_given_in_the_users_units():
    curve = gdexp.fit(X * 100 + 7, Y, Batch(init=[5, -2])).curve
    assert (curve["theta_0"][0], curve["theta_1"][0]) == pytest.approx((5, -2))
    residuals = 5 - 2 * (X * 100 + 7) - Y
    assert curve["loss"][0] == pytest.approx(np.mean(residuals**2) / 2)
    assert curve["gradient_1"][0] == pytest.approx(np.mean(residuals * (X * 100 + 7)))


@pytest.mark.parametrize("method", [Batch, SGD])
def test_memory_does_not_grow_with_the_cap(method):
    def peak(steps):
        tracemalloc.start()
        result = gdexp.fit(X, Y, method(lr=1e-9, tol=0, max_iter=steps, max_epochs=steps))
        assert result.iterations == result.curve["step"][-1] == steps
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    peak(10)
    assert peak(20_000_000) < 1.3 * peak(2_000_000)
