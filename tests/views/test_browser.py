"""The report and the UI, in a real browser."""

import json
import re
import signal
import socket
from contextlib import ExitStack, contextmanager

import psutil
import pytest
from playwright.sync_api import expect

from gdexp.store.history import open_sweep
from gdexp.store.links import save_views
from gdexp.store.store import Store
from gdexp.store.sweeps import COLOR_TAG
from gdexp.views.figures.looks import run_colors
from tests.store.test_server import free_port, mlflow_server
from tests.support import MAIN_SWEEP, TABLE_A, posix_only, read_csv

HOSTILE = "</script><img src=x onerror=alert(1)><b>面积"


@pytest.fixture
def phone(page):
    size = {"width": 390, "height": 800}
    return page.context.browser.new_page(viewport=size, is_mobile=True, has_touch=True)


def swipe_up(page, x, y):
    touch = page.context.new_cdp_session(page)
    for kind, rise in [("touchStart", 0), *(("touchMove", rise) for rise in range(20, 140, 20))]:
        touch.send(
            "Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y - rise}]}
        )
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def copied(page, title):
    """The rows and cells that a table's button puts on the clipboard."""
    page.context.grant_permissions(["clipboard-read"])
    page.locator(".table", has_text=title).get_by_role("button", name="Copy").press("Enter")
    text = page.evaluate("navigator.clipboard.readText()")
    return [line.split("\t") for line in text.splitlines()]


def open_report(project, page):
    """The titles of the figures, once the page has drawn them all without fault or request."""
    project.run("report", "-o", "page.html")
    faults, requests = [], []
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", faults.append)
    page.on("request", lambda request: requests.append(request.url))
    page.goto(url := (project.root / "page.html").as_uri())
    titles = page.locator("figure h3").all_inner_texts()
    expect(page.locator(".js-plotly-plot")).to_have_count(len(titles))
    assert (faults, requests) == ([], [url])
    return titles


def test_the_report_works_offline_and_keeps_names_as_text(project, page):
    project.write("a.csv", TABLE_A.replace("x,", f"{HOSTILE},"))
    project.run(
        "-m",
        "dataset=file",
        "dataset.path=a.csv",
        "optimizer.lr=0.1,1.5,3",
        "optimizer.tol=1e-2,1e-8",
    )
    titles = open_report(project, page)
    assert titles == [
        "The gap to the optimum",
        "The cost of each η",
        "η against the tolerance",
        "The path downhill",
        "The fit",
    ]
    assert "η = 1.5" in page.inner_text("h1").replace("\xa0", " ")
    assert page.locator("img, b").count() == 0
    assert f"a.csv, with 5 rows, 1 feature ({HOSTILE}) and the target y" in page.inner_text("body")
    assert page.locator(".xtitle").last.text_content() == HOSTILE
    assert page.evaluate("document.querySelector('.plot').layout.yaxis.range[1]") < 5

    lengths = "document.querySelectorAll('.plot')[3].data.filter(t => t.meta).map(t => t.x.length)"
    page.locator("input[type=range]").fill("2")
    assert page.evaluate(lengths) == [3] * 6
    with page.expect_download() as download:
        page.get_by_text("Save as SVG").first.click()
    assert download.value.path().read_text("utf-8").startswith("<svg")

    project.write("a.csv", TABLE_A)
    assert "The fit" not in open_report(project, page)


@pytest.mark.parametrize(
    ("words", "figure"),
    [
        (
            "optimizer=sgd,momentum optimizer.batch_size=4 seed=range(3) dataset=blobs",
            "The share of seeds that got there",
        ),
        (
            "objective=rosenbrock optimizer.lr=0.001,1e200 optimizer.max_iter=50",
            "The path downhill",
        ),
        ("optimizer.lr=5,6", "The gap to the optimum"),
        ("dataset=blobs dataset.separation=30 dataset.degree=2 optimizer.max_iter=50", "The loss"),
        ("dataset=synthetic,diabetes optimizer=analytic,batch", "The gap to the optimum"),
    ],
)
def test_the_figures_suit_the_sweep(project, page, words, figure):
    project.run("-m", *words.split())
    assert figure in open_report(project, page)


def test_tables_sort_by_keyboard_and_copy_as_plain_cells(project, page):
    words = "objective=parabola", "optimizer.lr=0.1,1e-5,2,0.01", "optimizer.max_iter=1200"
    project.run("-m", *words, "optimizer=batch,newton")
    open_report(project, page)
    assert "Function: parabola, J = 2·w² / 2." in page.inner_text("body")
    assert "batch diverged at η = 2, past its stability limit of 1." in page.inner_text(".lead")
    assert [row[0] for row in copied(page, "at its best η")] == ["method", "newton", "batch"]
    expect(page.locator(".best").first).to_contain_text("newton")

    def sorted_by(name, order):
        heading = page.locator(".runs").get_by_role("columnheader", name=re.compile(f"^{name}"))
        heading.get_by_role("button").press("Enter")
        expect(heading).to_have_attribute("aria-sort", order)
        header, *rows = copied(page, "The runs")
        return [dict(zip(header, row, strict=True)) for row in rows]

    rates = ["1e-5", "0.01", "0.1", "2"]
    assert [r["η"] for r in sorted_by("run", "ascending") if r["method"] == "batch"] == rates
    assert [row["η"] for row in sorted_by("η", "ascending")] == [*rates, ""]
    rows = sorted_by("η", "descending")
    assert [row["η"] for row in rows] == [*rates[::-1], ""]
    assert rows[3]["iterations"] == "1200"
    expect(page.locator(".runs tbody").first.locator(".remark")).to_contain_text("η")
    # A step multiplies the gap by (1 − 2η)², so 1e-8 takes ⌈ln 1e-4 / ln(1 − 2η)⌉ steps.
    costs = [row["epochs to 1e-8"] for row in sorted_by("epochs", "ascending")]
    assert costs[1:] == ["42", "456", "never", "never"]


def test_a_users_text_is_pasted_as_text(project, page):
    project.write("a.csv", TABLE_A.replace("x,", "=1+1,"))
    project.run("dataset=file", "dataset.path=a.csv")
    open_report(project, page)
    assert [row[0] for row in copied(page, "θ of")] == ["entry", "intercept", "'=1+1"]


def test_the_report_suits_a_phone_and_keeps_a_colour_for_each_method(project, phone):
    page = phone
    project.run(
        "-m",
        "optimizer=batch,momentum,adam",
        "optimizer.lr=0.003,0.01,0.03,0.1,1",
        "optimizer.max_iter=200",
    )
    open_report(project, page)
    for width, height in (800, 390), (390, 800):
        page.set_viewport_size({"width": width, "height": height})
        expect(page.locator(".main-svg").last).to_have_attribute(
            "width", str(page.evaluate("document.querySelector('figure').clientWidth"))
        )
        assert page.evaluate("document.documentElement.scrollWidth") == width
        for plot in page.locator(".plot").all():
            area, legend = (
                plot.locator(name).first.bounding_box() for name in (".nsewdrag", ".legend")
            )
            assert area["width"] > width / 2
            assert 200 < area["height"] < height - 100
            assert (area["y"] + area["height"] < legend["y"]) == (width < height)
    page.locator(".plot").first.evaluate("plot => plot.scrollIntoView()")
    before = page.evaluate("scrollY")
    swipe_up(page, 200, 250)
    assert page.evaluate("scrollY") > before + 50

    traces = page.evaluate("[...document.querySelectorAll('.plot')].flatMap(plot => plot.data)")
    methods = ("batch", "momentum", "adam")
    colors = {
        (t["name"].split()[0], t["line"]["color"]) for t in traces if t["name"].startswith(methods)
    }
    assert len(colors) == len({color for _, color in colors}) == 3

    assert max(row.bounding_box()["height"] for row in page.locator(".runs tr").all()) < 110


def test_a_gap_of_0_stays_in_view_and_a_diverged_path_does_not_take_the_frame(project, page):
    project.run("-m", "objective=parabola", "optimizer.lr=0.1,optimal")
    open_report(project, page)
    curves = page.evaluate("document.querySelectorAll('.plot')[1].data")
    assert min(next(t["y"] for t in curves if t["name"] == "η = 0.5 (optimal)")) > 0
    project.run("-m", "objective=rosenbrock", "optimizer.lr=0.001,0.01", "optimizer.max_iter=300")
    open_report(project, page)
    assert max(map(abs, page.evaluate("document.querySelector('.plot').layout.xaxis.range"))) < 7


@posix_only
def test_the_ui_links_land_on_the_sweeps_runs_and_curves(project, page):
    project.run("-m", "optimizer.lr=0.1,0.05")  # One run is reused, and one must stay out of view.
    project.run(*MAIN_SWEEP)
    server = project.start("ui", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    try:
        runs, curves = (server.stdout.readline().split()[1] for _ in range(2))
        hosts = set()
        page.on("request", lambda request: hosts.add(request.url.split("/")[2]))
        page.goto(runs)
        expect(page.get_by_role("link", name=re.compile("^lr="))).to_have_text(
            ["lr=0.1", "lr=0.01", "lr=0.001"], timeout=60_000
        )
        for heading in (
            re.compile(r"^\s*lr\s*$"),
            "optimizer.tol",
            "gdexp.status",
            "iterations",
            "final_loss",
        ):
            expect(
                page.get_by_role("columnheader").filter(has_text=heading).first
            ).to_be_in_viewport()
        expect(page.get_by_text("converged")).to_have_count(3)

        fresh = page.context.browser.new_page()
        fresh.goto(curves)
        lines = fresh.locator(".js-plotly-plot").first.locator(".scatterlayer .js-line")
        expect(lines.nth(2)).to_be_attached(timeout=60_000)
        assert len({line.get_attribute("d") for line in lines.all()}) == 3
        expect(fresh.get_by_text(re.compile(r"^lr=[\d.]+ \(loss\)"))).to_have_count(3)
        colors = {line.evaluate("line => line.style.stroke") for line in lines.all()}
        assert colors == {"rgb(0, 114, 178)", "rgb(213, 94, 0)", "rgb(0, 158, 115)"}
        assert hosts == {runs.split("/")[2]}
        assert not psutil.Process(server.pid).children(recursive=True)
        server.send_signal(signal.SIGINT)
        assert server.communicate(timeout=10)[1] == ""
        assert server.returncode == 0
        with pytest.raises(ConnectionError):
            socket.create_connection(("127.0.0.1", int(runs.split("/")[2].split(":")[1])))
    finally:
        server.kill()


def test_views_tell_runs_apart_in_every_sweep_and_frame_those_that_did_not_diverge(project):
    for methods in ("batch", "momentum", "batch,momentum"):
        project.run("-m", f"optimizer={methods}", "optimizer.lr=0.1,9", "optimizer.tol=1e-8")
        store = Store((sweep := open_sweep(None, None)).location)
        store.use_experiment("gdexp")
        save_views(sweep, store, run_colors(sweep, store.tag_values(COLOR_TAG)))
    runs = project.runs()
    assert {run.info.run_name for run in runs} == {row["name"] for row in project.results}
    assert len({run.data.tags[COLOR_TAG] for run in runs}) == 4
    assert {run.data.params["optimizer.tol"] for run in runs} == {"1e-8"}
    ((view,),) = project.sql(
        f"select value from experiment_tags where key like '%View%{sweep.key}'"
    )
    start = float(read_csv(project.artifact(project.results[0], "curve.csv"))[0]["loss"])
    assert start < 10 ** json.loads(view)["compareRunCharts"][0]["range"]["yMax"] < 100 * start


def test_a_view_has_columns_for_held_out_losses(project):
    project.run("dataset=blobs", "dataset.test_fraction=0.2", "dataset.folds=2")
    store = Store((sweep := open_sweep(None, None)).location)
    store.use_experiment("gdexp")
    save_views(sweep, store, run_colors(sweep, set()))
    ((view,),) = project.sql("select value from experiment_tags where key like '%View%'")
    assert {"metrics.`cv_loss`", "metrics.`test_loss`"} < set(json.loads(view)["selectedColumns"])


@contextmanager
def served_by_gdexp(project, folder):
    """The links of `gdexp ui` for a sweep, while it serves them."""
    with project.start("ui", str(folder)) as server:
        try:
            yield [server.stdout.readline().split()[1] for _ in range(2)]
        finally:
            server.kill()


def expect_view(page, names):
    """The table and the chart show just these runs of the quartic, each in its own colour."""
    expect(page.get_by_role("link", name=re.compile("lr="))).to_have_count(
        len(names), timeout=20_000
    )
    for name in names:
        expect(page.get_by_role("link", name=name, exact=True)).to_be_visible()
    if "CHART" not in page.url:
        used = page.locator("[col-id='metrics.`lr`']").filter(has_text=re.compile(r"^0\.\d+$"))
        expect(used).to_have_count(len(names))
        return
    chart = page.locator(".js-plotly-plot").first
    lines = chart.locator(".scatterlayer .js-line")
    expect(lines.nth(len(names) - 1)).to_be_attached(timeout=20_000)
    assert len(set(lines.evaluate_all("all => all.map(line => line.style.stroke)"))) == len(names)
    # The function is 6 at the start, and its minima are -1.07 and -3.51.
    low, high = chart.evaluate("chart => chart.layout.yaxis.range")
    assert -5 < low < -1.07 < 6 < high < 10


@posix_only
@pytest.mark.slow
@pytest.mark.parametrize("on_server", [False, True], ids=["embedded", "server"])
def test_the_views_of_overlapping_sweeps_survive_back_and_reload(
    project, page, on_server, tmp_path_factory, monkeypatch
):
    quartic = "-m", "objective=formula", "objective.f=x^4-3x^2+x", "optimizer.init=[2]"
    # A plain server's assistant would look for language-model servers.
    page.route("**/mlflow/assistant/**", lambda route: route.abort())
    with ExitStack() as stack:
        if on_server:
            stack.enter_context(
                mlflow_server(tmp_path_factory.mktemp("server"), port := free_port())
            )
            monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
        links = []
        for grid in (
            ["optimizer.lr=0.01,0.05,0.2", "optimizer.tol=1e-8"],
            ["optimizer.lr=0.05,0.2,auto", "optimizer.tol=1e-8", "optimizer=batch,momentum"],
        ):
            project.run(*quartic, *grid)
            if on_server:
                links.append(project.run("ui").out.split()[1::2])
            else:
                links.append(stack.enter_context(served_by_gdexp(project, project.folder)))
        first = ["lr=0.01", "lr=0.05 batch", "lr=0.2 batch"]
        second = [f"lr={lr} {m}" for m in ("batch", "momentum") for lr in (0.05, 0.2, "auto")]
        for link, names in (links[0][1], first), (links[1][0], second):
            page.goto("about:blank")
            page.goto(link)
            expect_view(page, names)
            if on_server:
                page.get_by_role("button", name="Override saved view").click()
            page.get_by_role("link", name=names[0], exact=True).click()
            expect(page.get_by_text("Run ID")).to_be_visible(timeout=20_000)
            page.go_back()
            expect_view(page, names)
            page.reload()
            expect_view(page, names)
