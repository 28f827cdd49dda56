"""A folder for a paper and a co-author: figures, tables, and runs that need no store."""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from gdexp.commands.outputs import data_files
from gdexp.errors import GdexpError
from gdexp.store.files import CONFIG, CURVE, THETA, TRIALS, write_json
from gdexp.store.history import open_sweeps, read_manifest
from gdexp.store.sweeps import EXPORTED_RUNS, MANIFEST, Sweep
from gdexp.text import count, listing
from gdexp.views.figures import for_print
from gdexp.views.latex import summary_table
from gdexp.views.page import Page, near
from gdexp.views.printing import save
from gdexp.views.tables import write_curves, write_tables

# The others name the author, or folders on the author's machine.
_SHARED_TAGS = (
    *("status", "reason", "advice", "notices", "sampled", "limit_is_sharp", "format"),
    *("data_digest", "code_digest", "libraries", "platform"),
)


def export(folders: list[Path], uri: str | None, output: Path) -> int:
    if output.is_file():
        raise GdexpError(f"{output} is a file, and an export is a folder. Choose another name.")
    sweep, page = open_sweeps(folders, uri), Page()
    with tempfile.TemporaryDirectory() as scratch:
        names = _write(sweep, draft := Path(scratch))
        _clear(output, names, data_files(sweep))
        shutil.copytree(draft, output, copy_function=shutil.copyfile, dirs_exist_ok=True)
    page.line(f"Written: {near(output.resolve())}")
    shown = (name for name in names if "/" not in name and not name.endswith(".svg"))
    page.paragraph(
        f"{listing(shown, 12)}, each figure as SVG too, and {count(len(sweep.results), 'run')}."
    )
    page.show()
    return 0


def _write(sweep: Sweep, folder: Path) -> list[str]:
    """The names of the files."""
    for name, figure in for_print(sweep).items():
        save(figure, folder / name)
    (folder / "summary.tex").write_text(summary_table(sweep), "utf-8")
    write_tables(sweep, folder, summary=True)
    write_curves(sweep, folder / "curves.csv")
    manifest = sweep.manifest()
    for run, entry in zip(sweep.entries, manifest["runs"], strict=True):
        if run.metrics:
            keys = (f"gdexp.{name}" for name in _SHARED_TAGS)
            entry |= {
                "metrics": run.metrics,
                "tags": {k: run.tags[k] for k in keys if k in run.tags},
            }
            (own := folder / EXPORTED_RUNS / run.run_id).mkdir(parents=True)
            for file in sweep.artifacts(run.run_id).iterdir():
                if file.name in (THETA, CURVE, CONFIG, TRIALS):
                    shutil.copyfile(file, own / file.name)
    files = (file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file())
    write_json(folder / MANIFEST, manifest | {"files": (names := sorted([*files, MANIFEST]))})
    return names


def _clear(output: Path, names: list[str], inputs: set[Path]) -> None:
    """Remove an earlier export, unless the new one would replace anything else."""
    earlier = set()
    with suppress(GdexpError):
        earlier = {(output / name).resolve() for name in read_manifest(output).get("files", [])}
    earlier = {file for file in earlier if file.is_relative_to(output.resolve())}
    earlier -= {path.resolve() for path in inputs}
    if taken := [
        n for n in names if (output / n).exists() and (output / n).resolve() not in earlier
    ]:
        raise GdexpError(
            f"The export would replace {listing(taken, 3)} in {output}, which no export wrote. "
            "Choose another folder."
        )
    for file in earlier:
        file.unlink(missing_ok=True)
        with suppress(OSError):
            if file.parent.parent.name == EXPORTED_RUNS:
                file.parent.rmdir()
