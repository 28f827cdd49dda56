"""What the figures show, and that print leaves none of it out."""

from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure as Sheet

from gdexp.commands.scenes import catalog_of
from gdexp.store.history import open_sweep
from gdexp.views.figures.curves import Series, descent
from gdexp.views.figures.looks import pens_for, selection
from gdexp.views.figures.plot import pen
from gdexp.views.figures.printing import draw

# These serve the mouse, or place things that Matplotlib places by itself.
FOR_THE_SCREEN = {"hoverinfo", "hoverlabel", "legendgroup", "meta", "automargin", "constrain"}
FOR_THE_SCREEN |= {"exponentformat", "minorloglabels", "zeroline", "showline", "standoff", "dtick"}


class Watched(dict):
    """A part of a figure that notes which of its keys are read."""

    def __init__(self, part, place, given, read):
        super().__init__()
        self.place, self.read = place, read
        for key, value in part.items():
            if key not in FOR_THE_SCREEN:
                given.add(f"{place}.{key}")
                is_part = isinstance(value, dict)
                self[key] = Watched(value, f"{place}.{key}", given, read) if is_part else value

    def __getitem__(self, key):
        self.read.add(f"{self.place}.{key}")
        return super().__getitem__(key)

    def get(self, key, default=None):
        return self[key] if key in self else default  # noqa: SIM401

    def __iter__(self):  # With this, unpacking goes through `__getitem__`.
        return super().__iter__()


@pytest.mark.slow
def test_print_reads_every_feature_that_a_figure_uses(project):
    project.write("a.csv", "x,y\n1,3\n2,5\n3,8\n4,9\n5,12\n6,12\n")
    given, read, kinds = set(), set(), set()
    for words in (
        (
            "objective=formula",
            "objective.f=x-log(x)+y^2",
            "optimizer.init=[9,1]",
            "optimizer.lr=0.5",
        ),
        ("optimizer.lr=0.01,0.1,0.3", "optimizer.tol=1e-2,1e-8"),
        ("optimizer.tol=1e-2,1e-8",),
        ("optimizer=sgd,batch", "optimizer.lr=tune", "seed=0,1"),
        ("dataset=blobs", "objective=logistic"),
        ("dataset=file", "dataset.path=a.csv", "objective.l2=0,0.1", "dataset.folds=3"),
    ):
        project.run("-m", *words)
        catalog = catalog_of(open_sweep(None, None))
        for entry in catalog.entries:
            if figure := catalog.drawn(entry):
                traces = [Watched(t, t.get("type", "scatter"), given, read) for t in figure.traces]
                layout = Watched(figure.layout, "layout", given, read)
                draw(replace(figure, traces=traces, layout=layout), Sheet().add_subplot())
                kinds.add(entry.kind)
    assert kinds >= {"path", "fit", "lr_by_tol", "tolerances", "seeds", "loss_l2", "cost_of_lr"}
    # Print always puts the legend where it fits, and has no key for the heights of contours.
    unneeded = {f"layout.legend.{key}" for key in ("orientation", "y", "yanchor")}
    unneeded |= {"contour.showscale", "heatmap.text"}  # The mouse shows the latter.
    assert given - read == unneeded


def line(name, steps, heights, status="converged", index=0):
    steps = np.arange(steps + 1.0)
    curve = {"step": steps, "epoch": steps, "loss": heights(steps)}
    return Series(name, pen(index), [status], [curve], None)


def race():
    """The runs end after 100, 1,000 and 10,000 steps."""
    return descent(
        [line(f"run {n}", 10**n, lambda k, n=n: 10 ** (-8 * k / 10**n), index=n) for n in (2, 3, 4)]
    )


def test_a_slow_run_does_not_squeeze_the_winner_and_the_caption_says_where_it_ends():
    figure = race()
    assert figure.layout["xaxis"]["type"] == "linear"
    assert 1000 <= figure.layout["xaxis"]["range"][1] < 1100
    assert "beyond the axis: run 4 (converged at 10,000)." in figure.caption


def test_a_loss_that_falls_without_bound_leaves_the_frame():
    figure = descent([line("saddle", 100, lambda k: 0.64**k - 1e-4 * 1.44**k, "no_optimum")])
    assert -20 < figure.layout["yaxis"]["range"][0] < 0
    assert "○ no_optimum" in figure.caption


def test_a_legend_stays_on_the_sheet_and_off_the_data_in_two_panels():
    sheet = Sheet(figsize=(5, 2.4))
    for axes in sheet.subplots(1, 2):
        box = draw(race(), axes).get_legend().get_window_extent()
        assert sheet.bbox.contains(*box.p0)
        assert sheet.bbox.contains(*box.p1)
        for drawn in axes.lines:
            points = axes.transData.transform(drawn.get_xydata())
            assert not any(box.contains(*at) and axes.bbox.contains(*at) for at in points)


def test_a_selection_keeps_the_winner_and_a_method_keeps_its_pen():
    settings = [object() for _ in range(30)]
    for winner in settings:
        chosen = selection(settings, 8, winner)
        assert winner in chosen
        assert len(set(chosen)) == 8
    one, other = pens_for(["sgd", "mine", "adam"]), pens_for(["batch", "adam", "mine", "sgd"])
    assert one == other[:0:-1]
    assert len({(own.dash, own.mark) for own in other}) == 4
