"""One HTML file about a sweep, from its recorded runs."""

import os
import tempfile
from pathlib import Path

from gdexp.commands.outputs import check_output, data_files
from gdexp.errors import GdexpError
from gdexp.runner.jobs import Digests, Job
from gdexp.store.files import read_curve, read_theta
from gdexp.store.provenance import plugin_targets
from gdexp.store.store import Store
from gdexp.store.sweeps import Sweep, open_sweep
from gdexp.verdict.record import Run
from gdexp.views.geometry import Scene
from gdexp.views.page import Page, near
from gdexp.views.report import Sources, render


def report(folder: Path | None, uri: str | None, output: Path | None) -> int:
    write_report(*open_sweep(folder, uri), output)
    return 0


def write_report(sweep: Sweep, store: Store, output: Path | None) -> None:
    output = output or _default_output(sweep)
    check_output(output, sweep.location, data_files(sweep))
    sources = Sources(
        lambda run: read_curve(store.artifacts(run.run_id)),
        lambda run: read_theta(store.artifacts(run.run_id)),
        lambda run: _scene(run, sweep.location.root),
    )
    finding, html = render(sweep, sources)
    output.write_text(html, "utf-8")
    page = Page()
    page.line(f"Written: {near(output)}")
    page.line()
    page.paragraph(finding, "bold")
    page.show()


def _default_output(sweep: Sweep) -> Path:
    writable = os.access(sweep.folder, os.W_OK)
    return (sweep.folder if writable else Path(tempfile.mkdtemp(prefix="gdexp-"))) / "report.html"


def _scene(run: Run, root: Path) -> Scene | None:
    """The problem again, for drawing. Rows are never stored, so a file must still be the same."""
    from gdexp.engine.threads import one_blas_thread
    from gdexp.runner.execute import ProblemCache

    inputs = Digests().of(run.config, root)
    changed = inputs.data and inputs.data != run.tags["gdexp.data_digest"]
    edited = plugin_targets(run.config) and inputs.code != run.tags["gdexp.code_digest"]
    if inputs.failure or changed or edited:
        return None
    cache = ProblemCache()
    try:
        with one_blas_thread():
            return Scene(cache.set_up(Job(run.config, root, 0)), cache.data)
    except GdexpError:
        return None
