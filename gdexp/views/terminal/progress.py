"""A progress line for long work. It shows only on a terminal, and leaves nothing behind."""

import sys
from typing import Any


class Progress:
    def __init__(self, total: int) -> None:
        self._bar: Any = None
        if sys.stderr.isatty():
            from rich import progress
            from rich.console import Console

            self._bar = progress.Progress(
                progress.SpinnerColumn(),
                progress.BarColumn(20),
                progress.MofNCompleteColumn(),
                progress.TimeElapsedColumn(),
                progress.TextColumn("{task.description}", markup=False),
                console=Console(stderr=True),
                transient=True,
                refresh_per_second=5,
            )
            self._task = self._bar.add_task("opening the store", total=total)

    def __enter__(self) -> "Progress":
        if self._bar:
            self._bar.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self._bar:
            self._bar.stop()

    def advance(self, runs: int) -> None:
        if self._bar:
            self._bar.update(self._task, advance=runs, description="")

    def detail(self, text: str) -> None:
        if self._bar:
            self._bar.update(self._task, description=text)

    def say(self, text: str) -> None:
        print(text, file=sys.stderr, flush=True)
