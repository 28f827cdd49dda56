"""The report and the UI, in a real browser."""

import re
import signal
import socket

import psutil
import pytest
from playwright.sync_api import expect

from tests.support import MAIN_SWEEP, TABLE_A, posix_only

HOSTILE = "</script><img src=x onerror=alert(1)><b>面积"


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
            "optimizer.lr",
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
        assert hosts == {runs.split("/")[2]}
        assert not psutil.Process(server.pid).children(recursive=True)
        server.send_signal(signal.SIGINT)
        assert server.communicate(timeout=10)[1] == ""
        assert server.returncode == 0
        with pytest.raises(ConnectionError):
            socket.create_connection(("127.0.0.1", int(runs.split("/")[2].split(":")[1])))
    finally:
        server.kill()
