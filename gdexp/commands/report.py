"""One HTML file about a sweep, from its recorded runs."""

import os
import tempfile
from collections.abc import Container, Iterable
from pathlib import Path

from gdexp.commands.outputs import REPORT, WITH_DATA, check_output, check_own, data_files
from gdexp.commands.report_keys import caveats, parsed, with_keys
from gdexp.commands.scenes import catalog_of
from gdexp.errors import GdexpError
from gdexp.store.curves import is_on_users_data
from gdexp.store.history import is_export, open_sweeps, read_manifest
from gdexp.store.replacing import write_whole
from gdexp.store.sweeps import Sweep
from gdexp.views.report.page import render
from gdexp.views.terminal.page import Page, near


def report(folders: list[Path], uri: str | None, output: Path | None, keys: dict[str, str]) -> int:
    if output and output.suffix.lower() in (".pdf", ".svg", ".png", ".tex", ".csv"):
        raise GdexpError(
            f"A report is HTML, so name it {output.stem}.html. gdexp export -o DIR writes PDF, "
            "SVG, LaTeX and CSV."
        )
    stored = open_sweeps(folders, uri)
    sweep = with_keys(stored, parsed(keys))
    remarks = caveats(stored, sweep)
    if "report.size" in keys:
        remarks.append("report.size applies only to an export. These figures fit the window.")
    write_report(sweep, output, "joined_report.html" if folders[1:] else REPORT, remarks)
    return 0


def _usual_folder(sweep: Sweep) -> Path:
    """The sweep's own folder. An export is meant to be passed on, so rows go apart there."""
    if not os.access(sweep.folder, os.W_OK):
        return Path(tempfile.mkdtemp(prefix="gdexp-"))
    if not (any(map(is_on_users_data, sweep.results)) and is_export(read_manifest(sweep.folder))):
        return sweep.folder
    (folder := sweep.folder / WITH_DATA).mkdir(exist_ok=True)
    return folder


def write_report(
    sweep: Sweep,
    output: Path | None,
    name: str = REPORT,
    remarks: Iterable[str] = (),
    said: Container[str] = (),
) -> None:
    """Write the report, and print its finding unless the screen has just `said` it."""
    if not output:
        output = _usual_folder(sweep) / name
        check_own(output, REPORT, "Rename it, or name another file with -o.")
    check_output(output, sweep.location, data_files(sweep))
    finding, html = render(catalog_of(sweep))
    write_whole(output, html.encode())
    page = Page()
    page.line(f"Written: {near(output)}")
    if finding not in said:
        page.line()
        page.paragraph(finding, "bold")
    for remark in remarks:
        page.paragraph(remark)
    page.show()
