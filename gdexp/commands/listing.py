"""The sweeps of a project, the latest last."""

from pathlib import Path

from gdexp.errors import GdexpError
from gdexp.store.embedded import tidy_if_possible
from gdexp.store.history import open_sweep, read_manifest, sweep_folders
from gdexp.store.location import Location
from gdexp.text import command_line, count
from gdexp.views.terminal.page import Page, near


def list_sweeps(uri: str | None) -> int:
    page, found = Page(), []
    tidy_if_possible(location := Location.around(Path.cwd(), uri))
    for folder in sweep_folders(location.outputs):
        try:
            manifest = read_manifest(folder)
            best = manifest.get("best") or open_sweep(folder, uri).best_result
            facts = f"{count(len(manifest['runs']), 'run')}; best: {best}"
            found.append((manifest["date"], folder, [*manifest["command"].splitlines(), facts]))
        except GdexpError as error:
            found.append(("", folder, [str(error)]))
    for date, folder, lines in sorted(found):
        page.line(f"{date[:16].replace('T', ' '):16}  {command_line([str(near(folder))])}", "bold")
        for line in lines:
            page.line(f"  {line}")
    if not found:
        page.line("No sweep was recorded in this folder.")
    page.show()
    return 0
