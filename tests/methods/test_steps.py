"""Each method against its paper's equations, written slowly, and against its known rate."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gdexp
from tests.support import permutation, regression, with_ones

ROWS, STEPS = 17, 40


class Plainly:
    """A small problem in NumPy, with l2 = 0.2."""

    def __init__(self, logistic, columns=3):
        self.x, y = regression(4, ROWS, columns)
        self.y = (y > np.median(y)) * 1.0 if logistic else y
        self.logistic, self.design = logistic, with_ones(self.x)
        self.l2 = np.array([0] + [0.2] * columns)
        self.objective = (gdexp.Logistic if logistic else gdexp.LeastSquares)(l2=0.2)
        self.start = np.zeros(columns + 1)
        random = np.random.default_rng(0)
        self.order = np.concatenate([permutation(random, ROWS) for _ in range(STEPS)])

    def link(self, theta):
        return 1 / (1 + np.exp(-self.design @ theta)) if self.logistic else self.design @ theta

    def loss(self, theta):
        z = self.design @ theta
        rows = np.logaddexp(0, z) - self.y * z if self.logistic else (z - self.y) ** 2 / 2
        return rows.mean() + self.l2 @ theta**2 / 2

    def rows(self, theta):
        """Each row's gradient, without the penalty."""
        return (self.link(theta) - self.y)[:, None] * self.design

    def gradient(self, theta, row=slice(None)):
        return np.atleast_2d(self.rows(theta)[row]).mean(axis=0) + self.l2 * theta

    def hessian(self, theta):
        weights = self.link(theta) * (1 - self.link(theta)) if self.logistic else np.ones(ROWS)
        return self.design.T * weights @ self.design / ROWS + np.diag(self.l2)

    def run(self, method, steps, **keys):
        optimizer = method(tol=0, max_iter=steps, **keys)
        return gdexp.fit(self.x, self.y, optimizer, self.objective, standardize=False)

    def check(self, method, path, epochs, **keys):
        """`path` yields θ after each step. `epochs` is the cost of them all, where it is fixed."""
        path = list(path)
        result = self.run(method, len(path), **keys)
        assert_allclose(result.theta, path[-1], atol=1e-9)
        assert_allclose(result.curve["loss"][1:], list(map(self.loss, path)), rtol=1e-9)
        assert result.metrics["epochs"] == pytest.approx(epochs or result.metrics["epochs"])
        return result


@pytest.fixture(params=[False, True], ids=["least squares", "logistic"])
def p(request):
    return Plainly(request.param)


def test_averaged_sgd(p):
    thetas = [p.start]
    for row in p.order[:STEPS]:
        thetas.append(thetas[-1] - 0.05 * p.gradient(thetas[-1], row))
    means = np.cumsum(thetas[1:], axis=0) / np.arange(1, STEPS + 1)[:, None]
    p.check(gdexp.SGD, means, STEPS / ROWS, lr=0.05, average=True)


@pytest.mark.parametrize("batch_size", [None, 1])
@pytest.mark.parametrize(("method", "rho"), [(gdexp.AdaGrad, None), (gdexp.RMSProp, 0.99)])
def test_adagrad_and_rmsprop(p, method, rho, batch_size):
    def path(theta=p.start, s=0):
        for row in p.order[:STEPS]:
            g = p.gradient(theta, row) if batch_size else p.gradient(theta)
            s = rho * s + (1 - rho) * g**2 if rho else s + g**2
            yield (theta := theta - 0.02 * g / (np.sqrt(s) + 1e-8))

    p.check(method, path(), STEPS / (ROWS if batch_size else 1), lr=0.02, batch_size=batch_size)


@pytest.mark.parametrize("restart", [False, True])
def test_fista(p, restart):
    def path(theta=p.start, z=p.start, t=1):
        for _ in range(STEPS):
            new = z - 0.15 * p.gradient(z)
            t = 1 if restart and (z - new) @ (new - theta) > 0 else t
            following = (1 + np.sqrt(1 + 4 * t**2)) / 2
            z, theta, t = new + (t - 1) / following * (new - theta), new, following
            yield theta

    p.check(gdexp.FISTA, path(), STEPS, lr=0.15, restart=restart)
    auto = p.run(gdexp.FISTA, STEPS)  # Beck and Teboulle's theorem 4.4
    bound = 2 * auto.metrics["L"] * (auto.optimum**2).sum() / (auto.curve["step"] + 1) ** 2
    assert (auto.curve["gap"] <= bound).all()


def test_saga(p):
    def path(theta=p.start):
        table = np.zeros_like(p.design)
        for row in p.order[:STEPS]:
            fresh = p.rows(theta)[row]
            theta = theta - 0.03 * (fresh - table[row] + table.mean(axis=0) + p.l2 * theta)
            table[row] = fresh
            yield theta

    p.check(gdexp.SAGA, path(), STEPS / ROWS, lr=0.03)


def test_svrg(p):
    def path(theta=p.start):
        for k, row in enumerate(p.order[:STEPS]):
            if k % ROWS == 0:
                anchor = theta
            change = p.gradient(theta, row) - p.gradient(anchor, row) + p.gradient(anchor)
            yield (theta := theta - 0.03 * change)

    p.check(gdexp.SVRG, path(), 3 + 2 * STEPS / ROWS, lr=0.03)


@pytest.mark.parametrize("method", [gdexp.SAGA, gdexp.SVRG])
def test_variance_reduction_gets_past_sgds_floor_at_the_same_rate(p, method):
    reduced, plain = (p.run(m, 800 * ROWS, lr=0.02, max_epochs=3000) for m in (method, gdexp.SGD))
    assert reduced.metrics["final_gap"] < 1e-15 < 1e-7 < plain.metrics["final_gap"]


def test_coordinate_descent(p):
    bounds = (p.design**2).mean(axis=0) / (4 if p.logistic else 1) + p.l2

    def path():
        theta = np.array([1.0, -2, 0, 0.5])
        for _ in range(STEPS):
            for j, bound in enumerate(bounds):
                theta[j] -= p.gradient(theta)[j] / bound
            yield theta.copy()

    p.check(gdexp.Coordinate, path(), STEPS, init=[1, -2, 0, 0.5])


def backtrack(p, theta, direction, length, sufficient, trials):
    slope = p.gradient(theta) @ direction
    trials.append(length)
    while p.loss(theta + length * direction) > p.loss(theta) + sufficient * length * slope:
        trials.append(length := length / 2)
    return theta + length * direction


def test_line_search(p):
    path, trials = [p.start], [0.5 / np.linalg.norm(p.gradient(p.start))]
    for _ in range(12):
        path.append(backtrack(p, path[-1], -p.gradient(path[-1]), 2 * trials[-1], 0.3, trials))
    p.check(gdexp.LineSearch, path[1:], len(trials))


def test_newton_is_damped_far_away_and_quadratic_near():
    p, path, trials = Plainly(logistic=True), [np.array([8.0, 0, 0, 0])], []
    for _ in range(5):
        direction = -np.linalg.solve(p.hessian(path[-1]), p.gradient(path[-1]))
        path.append(backtrack(p, path[-1], direction, 1.0, 1e-4, trials))
    assert min(trials) < 1
    p.check(gdexp.Newton, path[1:], 1 + len(trials) + 5 * 4, init=path[0])
    gaps = p.run(gdexp.Newton, 4).curve["gap"]
    assert (gaps[2:] < 10 * gaps[1:-1] ** 2).all()
    assert Plainly(logistic=False).run(gdexp.Newton, 1).metrics["final_gap"] < 1e-25


def test_cg_is_hestenes_and_stiefels_and_ends_within_p_steps():
    p = Plainly(logistic=False, columns=7)

    def path(theta=p.start):
        hessian, residual = p.hessian(theta), -p.gradient(theta)
        direction = residual
        for _ in range(7):
            length = residual @ residual / (direction @ hessian @ direction)
            theta, new = theta + length * direction, residual - length * hessian @ direction
            direction, residual = new + new @ new / (residual @ residual) * direction, new
            yield theta

    p.check(gdexp.CG, path(), 8)
    gaps = p.run(gdexp.CG, 9).curve["gap"]  # Rounding costs the 8 parameters one more step.
    assert gaps[9] < 1e-18 * gaps[0] < 1e-9 * gaps[6]


def taken(p, method, steps, **keys):
    """The method's own path, for checking each direction and each length."""
    path = [p.start] + [p.run(method, k, **keys).theta for k in range(1, steps + 1)]
    return path, [p.gradient(theta) for theta in path], np.diff(path, axis=0)


def check_wolfe(p, theta, step, direction, flatness):
    assert_allclose(step / np.linalg.norm(step), direction / np.linalg.norm(direction), atol=1e-6)
    slope = p.gradient(theta) @ step
    assert p.loss(theta + step) <= p.loss(theta) + 1e-4 * slope
    assert abs(p.gradient(theta + step) @ step) <= -flatness * slope


def test_nonlinear_cg_is_polak_and_ribieres():
    path, g, steps = taken(p := Plainly(logistic=True), gdexp.CG, 6)
    direction = -g[0]
    for k, step in enumerate(steps):
        check_wolfe(p, path[k], step, direction, 0.1)
        direction = -g[k + 1] + max(0, g[k + 1] @ (g[k + 1] - g[k]) / (g[k] @ g[k])) * direction


def test_lbfgs_is_bfgs_over_its_last_pairs(p):
    path, g, s = taken(p, gdexp.LBFGS, 7, memory=3)
    y = np.diff(g, axis=0)
    for k, step in enumerate(s):
        inverse = np.eye(4) * (s[k - 1] @ y[k - 1] / (y[k - 1] @ y[k - 1]) if k else 1)
        for i in range(max(k - 3, 0), k):
            turn = np.eye(4) - np.outer(s[i], y[i]) / (s[i] @ y[i])
            inverse = turn @ inverse @ turn.T + np.outer(s[i], s[i]) / (s[i] @ y[i])
        check_wolfe(p, path[k], step, -inverse @ g[k], 0.9)
