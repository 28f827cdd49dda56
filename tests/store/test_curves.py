"""What is stored of a curve: enough for the figures, and too little to work out a user's rows."""

import json
import tracemalloc

import numpy as np
import pyarrow
import pytest

import gdexp
from gdexp.store.files import read_curve, write_curve
from gdexp.store.history import open_sweep
from gdexp.views.figures.curves import Series, descent
from gdexp.views.figures.plot import Pen
from gdexp.views.figures.sweep import Figures
from gdexp.views.files.csv_files import write_curves
from tests.support import drawn, read_csv

AGES, SALARIES = [23, 35, 41, 29, 58, 47], [31000, 52500, 48000, 39900, 91000, 60250]
TABLE = "age,salary\n" + "".join(f"{a},{s}\n" for a, s in zip(AGES, SALARIES, strict=True))
ON_FILE = "-m", "dataset=file", "dataset.path=a.csv"


def as_format_2(project, row, curve):
    """That format stored the whole curve, with θ's path."""
    write_curve(project.artifact(row, "curve.csv"), curve)
    project.client().set_tag(row["run_id"], "gdexp.format", "2")


def test_six_rows_leave_fewer_losses_than_one_column_has_cells(project):
    project.write("a.csv", TABLE)
    project.run(*ON_FILE, "optimizer=sgd", "seed=0,1")
    new, old = project.results
    assert len(project.client().get_metric_history(new["run_id"], "loss")) == 3
    as_format_2(project, old, gdexp.fit(AGES, SALARIES, gdexp.SGD(), seed=1).curve)
    assert "only a few points" in project.run("export", "-o", "out").text

    files = [project.artifact(new, "curve.csv"), *project.root.glob("out/runs/*/curve.csv")]
    for points in map(read_csv, files):
        assert list(points[0]) == ["step", "epoch", "seconds", "loss", "gap"]
        first, middle, last = (int(point["step"]) for point in points)
        assert first + 10 <= middle <= last - 10
    assert len(read_csv(project.root / "out/curves.csv")) == 2 * 3 == 2 * len(files)
    for folder in (str(project.folder), "out"):
        assert "2 runs identical" in project.run("reproduce", folder).text


def test_no_two_losses_of_a_large_table_lie_one_row_apart(project):
    x, y = np.random.default_rng(0).random((2, 300))
    project.write("a.csv", "x,y\n" + "".join(f"{a},{b > a}\n" for a, b in zip(x, y, strict=True)))
    project.run(*ON_FILE, "objective=logistic", "optimizer=sgd", "tracking.curve_points=9999")
    steps = read_curve(project.artifact(project.results[0], ""))["step"]
    assert 75 < len(steps) <= 150
    assert np.diff(steps).min() >= 10


def test_the_report_redoes_the_path_and_the_curve_from_the_file(project):
    project.write("a.csv", TABLE)
    project.run(*ON_FILE, "optimizer=sgd", "optimizer.lr=tune")

    def report():
        project.run("report")
        return (project.folder / "report.html").read_text("utf-8")

    curve = gdexp.fit(AGES, SALARIES, gdexp.SGD(lr="tune")).curve
    page = report()
    (path,) = (trace for trace in drawn(page, "The path downhill") if "meta" in trace)
    assert len(steps := path["meta"]["steps"]) > 100
    assert path["y"] == pytest.approx(curve["theta_1"][steps])
    assert len(drawn(page, "The gap to the optimum")[0]["x"]) > 100

    model = json.loads((file := project.artifact(project.results[0], "theta.json")).read_bytes())
    file.write_text(json.dumps(model | {"theta": [0, 1]}))
    page = report()
    assert "the runs now end elsewhere" in page
    assert "<h3>The path downhill" not in page
    project.client().log_metric(project.results[0]["run_id"], "solve_seconds", 3600, step=1)
    assert "would take over 30 seconds" in report()
    project.write("a.csv", TABLE + "30,1\n")
    page = report()
    assert "has changed or moved" in page
    assert "<h3>The path downhill" not in page


def test_a_line_does_not_wait_at_its_start_for_a_step_that_was_not_recorded():
    def line(name, steps):
        curve = {"step": (steps := np.array(steps)), "epoch": steps / 2, "gap": 1 / (1 + steps)}
        return Series(name, Pen("#000000"), ["converged"], [curve], None)

    traces = descent(
        [line("whole", [0, 1, 2, 100]), line("coarse", [0, 40, 100])], xscale="log"
    ).traces
    (coarse,) = (trace for trace in traces if trace["name"] == "coarse")
    assert {x for x, y in zip(coarse["x"], coarse["y"], strict=True) if y == 1} == {0.5}


POOLS = []  # A pool must outlive whatever was allocated in it.


def peak_memory(work):
    """Arrow's memory is hidden from `tracemalloc`, and has a count of its own."""
    usual = pyarrow.default_memory_pool()
    POOLS.append(pool := pyarrow.proxy_memory_pool(usual))
    pyarrow.set_memory_pool(pool)
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] + pool.max_memory()
    finally:
        tracemalloc.stop()
        pyarrow.set_memory_pool(usual)


def test_a_long_run_stores_little_and_an_old_one_is_read_one_at_a_time(project):
    project.run("-m", "optimizer=sgd", "seed=range(40)")
    sizes = [project.artifact(row, "curve.csv").stat().st_size for row in project.results]
    assert max(sizes) < 50_000
    steps = np.arange(10_000.0)
    for row in project.results:
        curve = dict.fromkeys(("step", "epoch", "seconds", "loss", "gap"), steps)
        write_curve(project.artifact(row, "curve.csv"), curve)
    sweep, peaks = open_sweep(None, None), []
    figures = Figures(sweep, sweep.comparisons[0], lambda run: None)
    for work in (figures.descent, lambda: write_curves(sweep, project.root / "curves.csv")):
        work()  # It may import libraries.
        peaks.append(peak_memory(work))
    assert max(peaks) < 0.5 * 40 * 5 * steps.nbytes
