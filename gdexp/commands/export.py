"""A folder for a paper and a co-author: figures, tables, and runs that need no store."""

import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from gdexp.commands.outputs import WITH_DATA, data_files
from gdexp.commands.report_keys import caveats, parsed, with_keys
from gdexp.commands.scenes import catalog_of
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
from gdexp.views.figures.catalog import MOST_PROBLEMS, Catalog
from gdexp.views.figures.printing import save
from gdexp.views.figures.sweep import Figures
from gdexp.views.files.csv_files import write_curves, write_overall, write_tables
from gdexp.views.files.latex import overall_table, summary_table
from gdexp.views.terminal.page import Page, near

_MOST_LISTED = 24  # names of figures on the screen
# Only these tags are exported. The others name the author, or folders on the author's machine.
_SHARED_TAGS = (
    *("status", "reason", "advice", "notices", "sampled", "limit_is_sharp", "format", "target"),
    *("random", "interpreted", "dense_steps"),
    *("data_digest", "code_digest", "libraries", "platform"),
)
_FORMATS_THAT_TELL_OF_ROWS = "1", "2"  # Their curves are whole, and their notices quote cells.


def export(folders: list[Path], uri: str | None, output: Path, keys: dict[str, str]) -> int:
    if output.is_file():
        raise GdexpError(f"{output} is a file, and an export is a folder. Choose another name.")
    stored = open_sweeps(folders, uri)
    sweep = with_keys(stored, parsed(keys))
    earlier = _earlier_files(output, data_files(sweep))
    with _made(output), drafting(output) as draft:
        for run in sweep.results:
            _copy_run(run, sweep.artifacts(run.run_id), draft / EXPORTED_RUNS / run.run_id)
        # All else is made from the exported curves, so that it tells no more than they do.
        sweep = replace(sweep, artifacts=lambda run_id: draft / EXPORTED_RUNS / run_id)
        remarks = _write_figures(sweep, draft) + caveats(stored, sweep)
        _write_tables(sweep, draft)
        names = sorted([*_files_in(draft), MANIFEST])
        _check_free(output, names, earlier)
        others = sorted(earlier - set(names))
        drawn = {Path(name).stem for name in _figures(names)}
        adds = "report.figures" in keys and _holds_same_race(output, sweep)
        kept = [name for name in _figures(others) if adds and Path(name).stem not in drawn]
        # Labels and order belong to the runs. Sizes and limits were for this command's figures.
        style = replace(stored.style, labels=sweep.style.labels, order=sweep.style.order)
        _write_manifest(replace(sweep, style=style), draft, sorted(names + kept))
    removed = [name for name in others if name not in kept]
    _remove(output, removed)
    _show(sweep, output, names, kept, removed, remarks)
    return 0


def _show(
    sweep: Sweep,
    output: Path,
    names: list[str],
    kept: list[str],
    removed: list[str],
    remarks: list[str],
) -> None:
    def stems(files: Iterable[str]) -> str:
        found = dict.fromkeys(name.rpartition(".")[0] for name in _figures(files))
        by_problem = sorted(found, key=lambda stem: [*map(int, re.findall(r"(\d+)_", stem))])
        return listing(by_problem, _MOST_LISTED)

    page, top = Page(), [name for name in names if "/" not in name]
    page.line(f"Written: {near(output.resolve())}")
    tables = [name for name in top if name.endswith((".tex", ".csv"))]
    lines = {
        "Figures, as PDF and SVG with a caption in .txt: {}.": stems(top),
        "Tables: {}.": f"{listing(tables)}, from {count(len(sweep.results), 'run')}",
        f"Drawn from the rows of your table: {{}}. Delete {WITH_DATA} before you pass the folder "
        "to someone who may not see them.": stems(name for name in names if name not in top),
        "Kept from the earlier export: {}.": stems(kept),
        "Removed from the earlier export: {}.": stems(removed),
    }
    for line in [line.format(what) for line, what in lines.items() if what] + remarks:
        page.paragraph(line)
    page.show()


@contextmanager
def _made(folder: Path) -> Iterator[None]:
    """Make the folder. If it is new and the export is refused, it is not left behind."""
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield
    finally:
        if is_new and not any(folder.iterdir()):
            folder.rmdir()


def _files_in(folder: Path) -> list[str]:
    return [file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file()]


def _figures(names: Iterable[str]) -> list[str]:
    return [name for name in names if name.endswith((".pdf", ".svg", ".txt"))]


def _write_tables(sweep: Sweep, folder: Path) -> None:
    """The LaTeX tables have the user's labels. CSV files keep the names that programs look for."""
    shown = sweep.labelled()
    if shown.choices or any(comparison.settings for comparison in shown.comparisons):
        (folder / "summary.tex").write_text(summary_table(shown), "utf-8")
    write_tables(sweep, folder, summary=True)
    if sweep.records:
        (folder / "overall.tex").write_text(overall_table(shown), "utf-8")
        write_overall(sweep.records, folder)
    write_curves(sweep, folder / "curves.csv")


def _write_manifest(sweep: Sweep, folder: Path, names: list[str]) -> None:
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
    write_json(folder / MANIFEST, manifest | {"files": names})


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
    """Write the figures, and return remarks about them for the user.

    A figure of a user's table goes apart if it is not what the exported runs alone would give.
    """
    catalog, blind = catalog_of(sweep), Catalog(sweep, lambda run: None)
    from_runs = {entry.name: entry for entry in blind.entries}
    lacking: set[str] = set()
    for entry in catalog.wanted:
        figure = shared = catalog.drawn(entry)
        if isinstance(entry.owner, Figures) and is_on_users_data(entry.owner.run):
            shared = blind.drawn(from_runs[entry.name])
        if shared:
            lacking |= save(shared, folder / entry.name, sweep.style.size)
        if figure and figure != shared:
            (folder / WITH_DATA).mkdir(exist_ok=True)
            lacking |= save(figure, folder / WITH_DATA / entry.name, sweep.style.size)
    remarks = catalog.omissions
    if any((folder / file.name).exists() for file in folder.glob(f"{WITH_DATA}/*")):
        remarks.append(
            f"Outside {WITH_DATA}, some curves have only a few points, because more would give "
            "rows away."
        )
    if catalog.problems[MOST_PROBLEMS:] and not sweep.style.figures:
        remarks.append(
            f"Only the first {MOST_PROBLEMS} of {len(catalog.problems)} problems are drawn. "
            "report.figures=gap_passes draws that figure for them all."
        )
    if lacking:
        remarks.append(
            f"No installed font has {listing(sorted(lacking), 5)}, so the PDF figures show boxes "
            "instead. For Chinese, install Noto Sans CJK and export again."
        )
    return remarks


def _holds_same_race(output: Path, sweep: Sweep) -> bool:
    """Whether an earlier export's figures agree with this one's tables."""
    try:
        manifest = read_manifest(output)
    except GdexpError:
        return False
    same_runs = [run["run_id"] for run in manifest["runs"]] == [r.run_id for r in sweep.entries]
    return same_runs and (manifest["accuracy"], manifest["cost"]) == (sweep.accuracy, sweep.cost)


def _earlier_files(output: Path, inputs: set[Path]) -> set[str]:
    """The files of an earlier export in this folder, which the new one may replace."""
    folder, earlier = output.resolve(), set()
    with suppress(GdexpError):
        earlier = {(folder / name).resolve() for name in read_manifest(output).get("files", [])}
    earlier -= {path.resolve() for path in inputs}
    within = (file for file in earlier if file.is_relative_to(folder) and file.is_file())
    return {file.relative_to(folder).as_posix() for file in within}


def _check_free(output: Path, names: list[str], earlier: set[str]) -> None:
    if taken := [name for name in names if (output / name).exists() and name not in earlier]:
        raise GdexpError(
            f"The export would replace {listing(taken, 3)} in {output}, which no export wrote. "
            "Choose another folder."
        )


def _remove(output: Path, names: list[str]) -> None:
    for name in names:
        (file := output / name).unlink(missing_ok=True)
        with suppress(OSError):  # The folder still holds other files.
            if name.startswith((f"{EXPORTED_RUNS}/", f"{WITH_DATA}/")):
                file.parent.rmdir()
