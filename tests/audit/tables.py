"""Random tables of the kinds that have misled a verdict.

None has a column that counts the rows, or a last row that totals the others, as gdexp would leave
those out. Columns are either exactly dependent or clearly not, so that their rank is no matter of
opinion.
"""

import numpy as np

KINDS = (
    *("tall", "wide", "collinear", "duplicate", "scaled", "offset", "tiny", "large", "outliers"),
    *("separable", "sparse", "dates", "timestamps", "categories", "small"),
)


def table(random, kind, classes, counts=False):
    """Features and a target: that many classes, or if `classes` is 0, counts or a quantity."""
    while True:
        x = _features(random, kind, classes)
        y = _target(random, kind, classes, x)
        y = _counts(random, kind, x, y) if counts else y
        varies = np.ptp(x, axis=0) > 0
        every_class = not classes or np.bincount(y.astype(int), minlength=classes).min() > 1
        if every_class and np.ptp(y) and (varies.any() if kind == "sparse" else varies.all()):
            return _in_awkward_units(random, kind, classes, x, y)


def _features(random, kind, classes):
    rows, columns = random.integers(30, 150), random.integers(1, 6)
    if kind == "wide":
        return random.standard_normal((12, 20))
    if kind == "sparse":  # Some of its rows and columns are empty.
        shape = rows, random.integers(5, 16)
        return random.standard_normal(shape) * (random.random(shape) < random.uniform(0.03, 0.2))
    if kind == "small":  # Tied rows make partial separation common.
        return 1.0 * random.integers(
            1, 5, (random.integers(6, 14) + classes, random.integers(1, 3))
        )
    if kind in ("dates", "timestamps", "categories"):
        levels = random.integers(2, 5)
        one_hot = np.eye(levels)[random.integers(levels, size=rows)]
        return np.column_stack([one_hot, random.standard_normal(rows)])
    return random.standard_normal((rows, columns))


def _target(random, kind, classes, x):
    centred = x - x.mean(axis=0)
    scores = centred @ random.standard_normal((x.shape[1], max(classes, 1)))
    scores += (0.1 if kind == "separable" else 1.0) * random.standard_normal(scores.shape)
    if not classes:
        return scores[:, 0]
    if kind == "categories":  # The first category has no row of the first class.
        scores[x[:, 0] == 1, 0] = -np.inf
    return 1.0 * scores.argmax(axis=1)


def _counts(random, kind, x, scores):
    """From mostly zeros to thousands. Where a category has only zeros, there is no optimum."""
    logs = random.uniform(0.3, 2) * scores / scores.std() + random.choice([-1, 0, 1, 3, 6])
    if kind == "categories":
        logs[x[:, 0] == 1] = -np.inf
    return 1.0 * random.poisson(np.exp(logs))


def _in_awkward_units(random, kind, classes, x, y):
    rows, columns = x.shape

    def power(low, high, size=None):
        return 10 ** random.uniform(low, high, size)

    if kind == "collinear":
        x = np.column_stack([x, x[:, 0] + power(-6, -1) * random.standard_normal(rows)])
    elif kind == "duplicate":
        x = np.column_stack([x, random.choice([1, -2]) * x[:, 0]])
    elif kind == "scaled":
        x = x * power(-4, 4, columns)
    elif kind == "offset":
        x, y = x + power(1, 4, columns), y if classes else y + power(0, 4)
    elif kind in ("tiny", "large"):
        factor = power(-9, -3) if kind == "tiny" else power(3, 8)
        x, y = (x * np.sqrt(factor), y) if classes else (x, y * factor)
    elif kind == "outliers":
        x[-1] *= power(1, 4)
    elif kind in ("dates", "timestamps"):
        origin, spread = (20240115, 5) if kind == "dates" else (1.7e9, power(0.5, 6))
        x[:, -1] = origin + np.round(spread * x[:, -1])
        if random.random() < 0.25:
            x = x[:, -1:]
    return x, y


def weights(random, rows):
    """Whole numbers, mild fractions, or weights that span decades and are far from 1."""
    choices = (
        1.0 * random.integers(1, 5, rows),
        random.uniform(0.2, 3, rows),
        10 ** (random.uniform(-2, 2, rows) + random.uniform(-4, 4)),
    )
    return choices[random.integers(3)]


def two_groups(random):
    """Rows on two lines that lie far apart. A robust loss has a minimum at each."""
    rows = random.integers(20, 60)
    x = random.standard_normal((rows, random.integers(1, 3)))
    upper = random.random(rows) < random.uniform(0.3, 0.7)
    noise = 0.3 * random.standard_normal(rows)
    return x, x @ random.standard_normal(x.shape[1]) + random.uniform(5, 20) * upper + noise
