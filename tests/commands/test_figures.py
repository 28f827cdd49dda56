"""Choosing figures and their looks, on the command line and from Python."""

import gc
import pickle
import re
import shutil
import weakref

import numpy as np
import pytest
from matplotlib.figure import Figure

import gdexp
from tests.support import TABLE_A, X, Y, read_csv

ON_A = "-m", "dataset=file", "dataset.path=a.csv"
LABEL = "随机, $5 <b>100%"


def blank():
    return Figure().add_subplot()


def legend(axes):
    """The colour of each name in the legend."""
    found = axes.get_legend()
    pairs = zip(found.get_texts(), found.legend_handles, strict=True)
    return {words.get_text(): handle.get_color() for words, handle in pairs}


def lines_through(axes, *points):
    """The lines that start with these points."""
    starts = ((line, line.get_xydata()[: len(points)]) for line in axes.lines)
    return [line for line, xy in starts if len(xy) == len(points) and np.allclose(xy, points)]


def test_keys_reach_figures_and_tables_and_change_no_colour(project):
    project.run("-m", "optimizer=lbfgs,cg,newton")
    usual = legend(gdexp.figure("gap_passes", ax=blank()))
    keys = {"order": ["newton", "cg"], "labels": {"cg": LABEL}}
    axes = gdexp.figure("gap_passes", ax=blank(), xlim=(0, 7), ylim=(1e-5, None), **keys)
    expected = [("newton", usual["newton"]), (LABEL, usual["cg"]), ("lbfgs", usual["lbfgs"])]
    assert list(legend(axes).items())[:3] == expected
    assert (*axes.get_xlim(), axes.get_ylim()[0]) == pytest.approx((0, 7, 1e-5))
    axes = gdexp.figure("gap_passes", ax=blank(), xscale="log", yscale="linear")
    assert (axes.get_xscale(), axes.get_yscale()) == ("log", "linear")
    assert min(line.get_xdata().min() for line in axes.lines) > 0

    words = f"+report.labels.cg={LABEL}", "report.figures=[gap_seconds]", "report.accuracy=1e-6"
    project.run("export", "-o", "out", "report.size=[4,2.5]", *words)
    out = project.root / "out"
    assert [file.name for file in out.glob("*.pdf")] == ["gap_seconds.pdf"]
    assert re.search(rb"/MediaBox \[ 0 0 288 180 \]", (out / "gap_seconds.pdf").read_bytes())
    table = (out / "summary.tex").read_text("utf-8")
    assert r"随机, \$5 \textless{}b\textgreater{}100\%" in table
    assert re.search(r"epochs to \S*-6", table)
    assert "cg" in {row["method"] for row in read_csv(out / "summary.csv")}
    project.run("report", *words)
    page = (project.folder / "report.html").read_text("utf-8")
    assert page.count("<figure") == 1
    assert "随机, $5 &lt;b&gt;100%" in page


def test_a_sweep_keeps_its_keys_and_refuses_those_that_cannot_work(project):
    words = "-m", "optimizer=batch,cg", "optimizer.lr=tune", "report.accuracy=1e-8"
    project.run(*words, "report.labels.cg=共轭 梯度", "report.xlim=[0,9]")
    axes = gdexp.figure("gap_passes", ax=blank())
    assert "共轭 梯度" in legend(axes)
    assert axes.get_xlim() == (0, 9)
    assert gdexp.figure("cost_of_lr", ax=blank()).get_xlim()[1] != 9
    refusals = {
        "report.figure=path": "Did you mean report.figures?",
        "report.figures=[gap_pases]": "Choose from: gap_passes, gap_seconds, cost_of_lr.",
        "report.order=[sgd]": "no method sgd. Choose from: batch, cg.",
        "report.labels.cg=batch": "same label",
        "report.size=[330,240]": "inches",
        "report.ylim=[0,1]": "must lie above 0",
        "report.xlim=[1e9,null]": "leaves nothing",
        "report.accuracy=1e-2": "batch was tuned for 1e-8",
    }
    for word, message in refusals.items():
        assert message in project.run("export", "-o", "out", word, status=1).text
    assert not (project.root / "out").exists()


def test_figures_of_a_users_rows_stand_apart(project):
    project.write("a.csv", TABLE_A)
    project.run(*ON_A, "optimizer=batch")
    out = project.root / "out"

    def figures():
        return {file.relative_to(out).as_posix() for file in out.rglob("*.pdf")}

    assert "with_data/fit, with_data/path" in project.run("export", "-o", "out").text
    everything = {"gap_passes.pdf", "with_data/fit.pdf", "with_data/path.pdf"}
    assert figures() == everything
    shutil.rmtree(out / "with_data")
    assert "Kept" in project.run("export", "out", "-o", "out", "report.figures=fit").text
    assert figures() == everything - {"with_data/path.pdf"}

    project.write("a.csv", TABLE_A + "6,1\n")
    assert "has changed" in project.run("export", "-o", "out", "report.figures=fit", status=1).text
    assert (
        "Removed from the earlier export: with_data/fit" in project.run("export", "-o", "out").text
    )
    assert figures() == {"gap_passes.pdf"}


def test_results_draw_their_paths_on_one_function():
    """A step on x² + 10y² multiplies x by 1 − 2η and y by 1 − 20η."""
    results = [gdexp.minimize("x^2 + 10y^2", [4, 1], gdexp.Batch(lr=lr)) for lr in (0.01, 0.09)]
    axes = gdexp.plot(results, blank(), kind="path")
    assert lines_through(axes, (4, 1), (3.92, 0.8))
    assert lines_through(axes, (4, 1), (3.28, -0.8))
    other = gdexp.minimize("x^2 + 3y^2", [4, 1])
    with pytest.raises(gdexp.GdexpError, match="different problems"):
        gdexp.plot([*results, other], blank(), kind="path")
    with pytest.raises(gdexp.GdexpError, match="θ has 3"):
        gdexp.minimize("x^2 + y^2 + z^2", [1, 1, 1]).plot(blank(), kind="path")


def test_a_diverged_path_is_marked_where_it_leaves_the_frame():
    """With η = 0.11, step k is at (4·0.78ᵏ, (−1.2)ᵏ)."""
    results = [gdexp.minimize("x^2 + 10y^2", [4, 1], gdexp.Batch(lr=lr)) for lr in (0.01, 0.11)]
    axes = gdexp.plot(results, blank(), kind="path")
    ((x, y),) = next(line for line in axes.lines if line.get_label() == "diverged").get_xydata()
    low, high = axes.get_ylim()
    assert 0 < min(y - low, high - y) < 0.03 * (high - low)
    steps = np.arange(30, -1, -1)
    assert y == pytest.approx(np.interp(x, 4 * 0.78**steps, (-1.2) ** steps))
    assert "× diverged" in axes.get_label()


def test_a_result_draws_its_fit_and_passes_no_rows_on():
    result = gdexp.fit(X, Y + 0.123)
    x, y = max((line.get_xydata() for line in result.plot(blank(), "fit").lines), key=len).T
    assert y == pytest.approx(0.923 + 2.2 * x, abs=1e-3)
    unfinished = gdexp.fit(X, Y, gdexp.Batch(lr=0.01, max_iter=3))
    assert "optimum" in unfinished.plot(blank(), "fit").get_legend_handles_labels()[1]
    assert "optimum" not in result.plot(blank(), "fit").get_legend_handles_labels()[1]
    pickled = pickle.dumps(result)
    assert (Y[2] + 0.123).tobytes() not in pickled
    with pytest.raises(gdexp.GdexpError, match="pickled"):
        pickle.loads(pickled).plot(blank(), "fit")

    wide = np.random.default_rng(0).standard_normal((50, 3))
    result, table = gdexp.fit(wide, wide[:, 0] ** 2), weakref.ref(wide)
    del wide
    gc.collect()
    assert table() is None
    with pytest.raises(gdexp.GdexpError, match="one numeric feature"):
        result.plot(blank(), "boundary")
