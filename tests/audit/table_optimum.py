"""Whether a loss over rows has a minimum, and where it is."""

from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from tests.audit.solvers import LONG, can_escape, newton, smoothed_length, span

CLEARLY_INDEPENDENT = 1e-4  # the least singular value of unit columns that a linear program trusts


def has_minimum(table):
    """J has none if θ can go on for ever in a direction that helps some rows and harms none.

    The answer is None where rounding decides.
    """
    if table.fit.loss not in ("logistic", "poisson") or table.fit.l2 or table.l1:
        return True
    anywhere = np.ones(table.span.basis.shape[1])
    escapes = _can_escape(table, table.span.basis, -anywhere, anywhere)
    if escapes is not False and table.fit.is_bounded:
        escapes = _can_escape_within_bounds(table)
    return None if escapes is None else not escapes


def _can_escape_within_bounds(table):
    """A coefficient with one bound can go one way, and one with two bounds can go nowhere."""
    falls, grows = np.isinf(table.lower), np.isinf(table.upper)
    basis = span(table.columns[:, falls & grows]).basis
    one_way = table.columns[:, falls != grows]
    rests = one_way - basis @ (basis.T @ one_way)
    lengths = np.sqrt((rests**2).sum(axis=0))
    adds = lengths > 1e-14 * np.sqrt((one_way**2).sum(axis=0))
    rests, anywhere = rests[:, adds] / lengths[adds], np.ones(basis.shape[1])
    lower, upper = (np.r_[anywhere, way[falls != grows][adds]] for way in (falls, grows))
    escapes = _can_escape(table, np.hstack([basis, rests]), -lower, upper)
    sizes = np.linalg.svd(rests.astype(float), compute_uv=False)
    is_doubtful = ((sizes > 1e-14) & (sizes < CLEARLY_INDEPENDENT)).any()
    return None if is_doubtful and not escapes else escapes


def _can_escape(table, columns, lower, upper):
    rows = columns.astype(float)
    rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300)
    if table.fit.loss == "poisson":  # Only a row with y = 0 gains, as its score falls.
        return can_escape(-rows[table.y == 0], rows[table.y > 0], lower, upper)
    classes = np.eye(max(table.outputs, 2))
    leads = (classes[table.y.astype(int), None] - classes)[:, :, -table.outputs :]
    margins = np.einsum("ick,ij->ickj", leads, rows).reshape(leads[..., 0].size, -1)
    return can_escape(margins, margins[:0], *np.tile([lower, upper], table.outputs))


class Descender:
    """Newton's method on a smooth stand-in for J, which comes nearer to J in each round.

    A barrier rounds off the kinks, and beyond each bound a parabola grows ever steeper.
    """

    def __init__(self, table):
        self.table, self.unit = table, table.constant_loss
        self.has_penalty = bool(table.fit.l2 or table.l1)
        # For each parameter, about the curvature of J along it.
        spread = table.deviation(table.y) if table.facts.target == "real" else 1.0
        self.stiffness = self.unit / spread**2 * table.mean(table.columns**2)
        self.stiffness[self.stiffness == 0] = self.unit

    @cached_property
    def free(self):
        """The parameters to solve for. The others stay at 0, which loses no model."""
        table = self.table
        held = table.penalized & (self.has_penalty or table.fit.is_bounded)
        free = np.tile(held | table.span.independent, (table.outputs, 1))
        if table.outputs > 1:
            free[0] &= held
        return free

    @cached_property
    def damping(self):
        """Under bounds, dependent columns stay. This keeps Newton's step short where J is level."""
        table, roots = self.table, np.sqrt(self.stiffness)
        if self.has_penalty or not table.fit.is_bounded:
            return np.zeros((0, self.free.sum()))
        level = np.kron(np.eye(table.outputs), span((table.span.null * roots).T).basis.T * roots)
        if table.outputs > 1:
            level = np.vstack([level, np.tile(np.diag(roots * table.penalized), table.outputs)])
        return 1e-6 * level[:, self.free.ravel()].astype(float)

    def _l1_term(self, centred, barrier):
        """Its value, its gradient, and for each output a root of its Hessian."""
        table = self.table
        if not table.l1:
            return 0, 0, np.zeros((table.outputs, 0, len(table.scales)))
        lengths = table.group_lengths(centred)
        values, across, along = smoothed_length(lengths, table.l1, barrier)
        radial = centred * table.scales / np.maximum(lengths @ table.groups, 1e-300)
        onto = radial[:, :, None] * radial[:, None] * (table.groups.T @ table.groups)
        root_across, root_along = (np.sqrt(c @ table.groups)[:, :, None] for c in (across, along))
        roots = root_across * (np.eye(len(table.scales)) - onto) + root_along * onto
        gradient = across @ table.groups * table.scales**2 * centred
        return values.sum(), gradient, roots * table.scales

    def _evaluate(self, values, barrier):
        table, free = self.table, self.free
        centred = np.zeros(free.shape, LONG)
        centred[free] = values
        rounded = {} if table.facts.smooth else {"barrier": barrier / table.weights.sum()}
        losses, slopes, roots = table.row_loss(table.columns @ centred.T, table.y, **rounded)
        l1_value, l1_gradient, l1_roots = self._l1_term(centred, barrier)
        beyond = centred - np.clip(centred, table.lower, table.upper)
        wall = self.stiffness * self.unit / barrier * (beyond != 0)

        def derivatives():
            gradient = table.weights * slopes.T @ table.columns + table.l2 * centred
            columns = np.sqrt(table.weights)[:, None] * table.columns.astype(float)
            rows = (roots.astype(float)[..., None] * columns[:, None, None]).reshape(-1, free.size)
            kinks = block_diag(*l1_roots.astype(float))
            diagonal = np.diag(np.sqrt(table.l2 + wall).ravel().astype(float))
            root = np.vstack([rows, kinks, diagonal])[:, free.ravel()]
            return (gradient + l1_gradient + wall * beyond)[free], np.vstack([root, self.damping])

        parabolas = (table.l2 * centred**2 + wall * beyond**2).sum() / 2
        return table.weights @ losses + parabolas + l1_value, derivatives

    def descend(self, theta):
        """The minimum below θ, and the last step towards it, which measures its error."""
        table, unit = self.table, self.unit
        values = table.shifted(theta, table.means)[self.free]
        is_smooth = table.facts.smooth and not table.fit.needs_prox
        barriers = [unit] if is_smooth else unit * np.logspace(-2, -14, 9)
        for barrier in barriers:
            enough = 1e-28 * unit if barrier == barriers[-1] else 1e-2 * barrier
            values, step = newton(lambda v, b=barrier: self._evaluate(v, b), values, enough)
        both = np.zeros((2, *self.free.shape), LONG)
        both[:, self.free] = values, step
        # The barrier keeps zeros slightly away from 0, and the parabolas let θ pass its bounds.
        is_tiny = (table.l1 * table.group_lengths(both[0]) < 100 * barrier) @ table.groups > 0
        candidates = [both[0], np.where(is_tiny, 0, both[0])] if table.l1 else [both[0]]
        within = np.clip(candidates, table.lower, table.upper)
        best = min((table.shifted(each, -table.means) for each in within), key=table.loss)
        return best, table.shifted(both[1], -table.means)
