"""Whatever a file holds, reading it ends in a table or a GdexpError."""

import random
from contextlib import suppress

import numpy as np
import pytest

from gdexp import GdexpError, LeastSquares, Logistic
from gdexp.data.datasets import File
from gdexp.data.prediction import score
from gdexp.data.prepare import load
from gdexp.tables.readers import read_table

CELLS = (
    *("1", "2", "0", "17", "1.5", "1,5", "1.250", "1,250", "-3", "(4)", "1e5", "1e999", "2015"),
    *(
        "",
        " ",
        "NA",
        "?",
        "-",
        "x",
        "y",
        "price",
        "面积",
        "合计",
        "Total",
        "mean",
        "²",
        "１２",
        "٣",
    ),
    *("14㎡", "5%", "$3", "1Story", "KX 7", "2024-01-05", "12:30", "1:2", "3:", "qid:1", "inf"),
    *('"', '"a,b"', ' "q"', "#", "# c", "\x00", "\r", "\ufeff", "=1", "9" * 5000),
)


def content(draw):
    delimiter, width = draw.choice([*",,;\t| ", ", "]), draw.randint(1, 4)
    if draw.random() < 0.25:
        rows = [[str(i % 2), *(f"{j + 1}:{i + j}" for j in range(width))] for i in range(6)]
        delimiter = " "
    else:
        kinds = [draw.sample(CELLS, 2) if draw.random() < 0.3 else "01234567" for _ in range(width)]
        rows = [[draw.choice(kind) for kind in kinds] for _ in range(draw.randint(0, 8))]
        rows[:0] = [["x", "y", "price", "面积"][:width]] * draw.randint(0, 2)
    for row in draw.choices(rows or [[]], k=draw.randint(0, 4)):
        at = draw.randint(0, len(row))
        row[at : at + draw.randint(0, 1)] = draw.sample(CELLS, draw.randint(0, 1))
    return "\n".join(map(delimiter.join, rows)).encode(draw.choice(["utf-8"] * 4 + ["gb18030"]))


def read(path, objective=LeastSquares(), **keys):  # noqa: B008
    """For a fit, and then as new rows for it."""
    with suppress(GdexpError):
        data = load(settings := File(path="t", **keys), path, objective)
        assert (
            np.isfinite(data.design.x.sum() + data.design.y.sum())
            or abs(data.design.x).max() > 1e99
        )
        table = read_table(path, settings, verbatim=True)
        score(data.recipe, np.ones(len(data.recipe.names)), table)
        return True
    return False


@pytest.mark.parametrize("seed", range(4))
def test_random_files(tmp_path, seed):
    draw, path, fitted = random.Random(seed), tmp_path / "t", 0
    for _ in range(300):
        path.write_bytes(content(draw))
        keys = {
            "header": draw.choice(["auto"] * 4 + [True, False, 2]),
            "target": draw.choice([None] * 4 + ["y", 1, 2015]),
            "decimal": draw.choice(["auto"] * 4 + ["comma"]),
        }
        fitted += read(path, draw.choice([LeastSquares(), Logistic()]), **keys)
    assert 30 < fitted < 270


@pytest.mark.parametrize(
    "piece", ["1", "1 ", "1,", "1.5\n\n", " ", "1:1 ", '"', "$ ", "% \n", "# \n", "total a\n"]
)
def test_a_long_repeat_does_not_hang(tmp_path, piece):
    """Work that grew as the square of these would take hours."""
    (path := tmp_path / "t").write_text(f"{piece * 20_000}x\nx,y\n1,2\n{piece * 100_000}!")
    assert not read(path, target="z")
