"""One HTML file about a sweep, from its recorded runs."""

import os
import tempfile
from pathlib import Path

from gdexp.commands.outputs import REPORT, check_output, check_own, data_files
from gdexp.errors import GdexpError
from gdexp.runner.jobs import Digests, Job
from gdexp.store.history import open_sweeps
from gdexp.store.provenance import located, plugin_targets
from gdexp.store.sweeps import Sweep
from gdexp.verdict.record import Run
from gdexp.views.geometry import Scene
from gdexp.views.page import Page, near
from gdexp.views.report import render


def report(folders: list[Path], uri: str | None, output: Path | None) -> int:
    if output and output.suffix.lower() in (".pdf", ".svg", ".png", ".tex", ".csv"):
        raise GdexpError(
            f"A report is HTML, so name it {output.stem}.html. gdexp export -o DIR writes PDF, "
            "SVG, LaTeX and CSV."
        )
    write_report(open_sweeps(folders, uri), output, "joined_report.html" if folders[1:] else REPORT)
    return 0


def write_report(sweep: Sweep, output: Path | None, name: str = REPORT) -> None:
    if not output:
        writable = os.access(sweep.folder, os.W_OK)
        output = (sweep.folder if writable else Path(tempfile.mkdtemp(prefix="gdexp-"))) / name
        check_own(output, REPORT, "Rename it, or name another file with -o.")
    check_output(output, sweep.location, data_files(sweep))
    finding, html = render(sweep, lambda run: _scene(run, sweep.places))
    output.write_text(html, "utf-8")
    page = Page()
    page.line(f"Written: {near(output)}")
    page.line()
    page.paragraph(finding, "bold")
    page.show()


def _scene(run: Run, places: list[Path]) -> Scene | None:
    """The problem again, for drawing. Rows are never stored, so a file must still be the same."""
    from gdexp.engine.threads import one_blas_thread
    from gdexp.runner.execute import ProblemCache

    config, root = located(run.config, places)
    inputs = Digests().of(config, root)
    changed = inputs.data and inputs.data != run.tags["gdexp.data_digest"]
    edited = plugin_targets(run.config) and inputs.code != run.tags["gdexp.code_digest"]
    if inputs.failure or changed or edited:
        return None
    cache = ProblemCache()
    try:
        with one_blas_thread():
            return Scene(cache.set_up(Job(config, root, 0)), cache.data)
    except GdexpError:
        return None
