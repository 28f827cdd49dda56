"""A folder for a paper and a co-author: figures, tables, and runs that need no store."""

import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from gdexp.commands.outputs import data_files
from gdexp.errors import GdexpError
from gdexp.ranking.record import Run
from gdexp.store.curves import for_storage, is_on_users_data
from gdexp.store.files import (
    CONFIG,
    CURVE,
    THETA,
    TRIALS,
    read_curve,
    read_theta,
    write_curve,
    write_json,
)
from gdexp.store.history import open_sweeps, read_manifest
from gdexp.store.replacing import drafting
from gdexp.store.sweeps import EXPORTED_RUNS, MANIFEST, Sweep
from gdexp.text import count, listing
from gdexp.views.figures.catalog import Catalog
from gdexp.views.figures.printing import save
from gdexp.views.files.csv_files import write_curves, write_overall, write_tables
from gdexp.views.files.latex import overall_table, summary_table
from gdexp.views.terminal.page import Page, near

# Only these tags are exported. The others name the author, or folders on the author's machine.
_SHARED_TAGS = (
    *("status", "reason", "advice", "notices", "sampled", "limit_is_sharp", "format", "target"),
    *("random", "interpreted", "dense_steps"),
    *("data_digest", "code_digest", "libraries", "platform"),
)
_FORMATS_THAT_TELL_OF_ROWS = "1", "2"  # Their curves are whole, and their notices quote cells.


def export(folders: list[Path], uri: str | None, output: Path) -> int:
    if output.is_file():
        raise GdexpError(f"{output} is a file, and an export is a folder. Choose another name.")
    sweep, page = open_sweeps(folders, uri), Page()
    earlier = _earlier_files(output, data_files(sweep))
    output.mkdir(parents=True, exist_ok=True)
    with drafting(output) as draft:
        names, remarks = _write(sweep, draft)
        _check_free(output, names, earlier)
    _remove(earlier - {(output / name).resolve() for name in names})
    page.line(f"Written: {near(output.resolve())}")
    shown = [name for name in names if "/" not in name and not name.endswith(".svg")]
    shown.sort(key=lambda name: name[0].isdigit())  # The files of single problems come last.
    page.paragraph(
        f"{listing(shown, 12)}, each figure as SVG too, and {count(len(sweep.results), 'run')}."
    )
    for remark in remarks:
        page.paragraph(remark)
    page.show()
    return 0


def _write(sweep: Sweep, folder: Path) -> tuple[list[str], list[str]]:
    """Write the export. Return its files' names, and remarks for the user about the figures."""
    for run in sweep.results:
        _copy_run(run, sweep.artifacts(run.run_id), folder / EXPORTED_RUNS / run.run_id)
    # All else is made from the exported curves, so that it tells no more than they do.
    sweep = replace(sweep, artifacts=lambda run_id: folder / EXPORTED_RUNS / run_id)
    remarks = _write_figures(sweep, folder)
    (folder / "summary.tex").write_text(summary_table(sweep), "utf-8")
    write_tables(sweep, folder, summary=True)
    if sweep.records:
        (folder / "overall.tex").write_text(overall_table(sweep), "utf-8")
        write_overall(sweep.records, folder)
    write_curves(sweep, folder / "curves.csv")
    manifest = sweep.manifest()
    for run, entry in zip(sweep.entries, manifest["runs"], strict=True):
        if run.metrics:
            keys = [f"gdexp.{name}" for name in _SHARED_TAGS]
            if _is_old(run) and is_on_users_data(run):
                keys.remove("gdexp.notices")
            entry |= {
                "metrics": run.metrics,
                "tags": {k: run.tags[k] for k in keys if k in run.tags},
            }
    files = (file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file())
    write_json(folder / MANIFEST, manifest | {"files": (names := sorted([*files, MANIFEST]))})
    return names, remarks


def _copy_run(run: Run, source: Path, target: Path) -> None:
    target.mkdir(parents=True)
    for file in source.iterdir():
        if file.name in (THETA, CURVE, CONFIG, TRIALS):
            shutil.copyfile(file, target / file.name)
    if _is_old(run):
        write_curve(target / CURVE, for_storage(read_curve(source), run))
        if is_on_users_data(run):
            write_json(target / THETA, read_theta(source) | {"notices": []})


def _is_old(run: Run) -> bool:
    return run.tags["gdexp.format"] in _FORMATS_THAT_TELL_OF_ROWS


def _write_figures(sweep: Sweep, folder: Path) -> list[str]:
    remarks, lacking = [], set()
    catalog = Catalog(sweep, lambda run: None)
    for entry in catalog.wanted:
        if entry.kind not in ("tolerances", "lr_by_tol", "seeds") and (
            figure := catalog.drawn(entry)
        ):
            lacking |= save(figure, folder / entry.name)
    if lacking:
        remarks.append(
            f"No installed font has {listing(sorted(lacking), 5)}, so the PDF figures show boxes "
            "instead. For Chinese, install Noto Sans CJK and export again."
        )
    if any(figures.coarse for figures in catalog.problems):
        remarks.append(
            "Some curves have only a few points, because more would give rows of the table away. "
            "gdexp report draws them whole, from the file."
        )
    return remarks


def _earlier_files(output: Path, inputs: set[Path]) -> set[Path]:
    """The files of an earlier export in this folder, which the new one may replace."""
    earlier = set()
    with suppress(GdexpError):
        earlier = {(output / name).resolve() for name in read_manifest(output).get("files", [])}
    earlier = {file for file in earlier if file.is_relative_to(output.resolve())}
    return earlier - {path.resolve() for path in inputs}


def _check_free(output: Path, names: list[str], earlier: set[Path]) -> None:
    if taken := [
        n for n in names if (output / n).exists() and (output / n).resolve() not in earlier
    ]:
        raise GdexpError(
            f"The export would replace {listing(taken, 3)} in {output}, which no export wrote. "
            "Choose another folder."
        )


def _remove(files: set[Path]) -> None:
    for file in files:
        file.unlink(missing_ok=True)
        with suppress(OSError):
            if file.parent.parent.name == EXPORTED_RUNS:
                file.parent.rmdir()
