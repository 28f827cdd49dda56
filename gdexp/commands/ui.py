"""MLflow's UI, with links that land on one sweep."""

import socket
import sys
import webbrowser
from contextlib import suppress
from pathlib import Path
from threading import Thread

from gdexp.errors import GdexpError
from gdexp.store.connection import explaining
from gdexp.store.history import is_export, open_sweep, read_manifest
from gdexp.store.links import OWN_VIEW, RUNS_AT_FIRST, save_views
from gdexp.store.server import serve
from gdexp.store.store import Store
from gdexp.store.sweeps import COLOR_TAG
from gdexp.text import without_secrets
from gdexp.views.figures.looks import run_colors

_HOST = "127.0.0.1"
# A server's page is MLflow's alone, so it lacks the script with which gdexp's keeps a view.
_KEEPING_THE_VIEW = 'Click "Override saved view" there, so that Back and reload keep this view.'


def ui(folder: Path | None, uri: str | None, port: int, browser: bool) -> int:
    if folder and is_export(read_manifest(folder)):
        raise GdexpError(f"{folder} is an export, which has no store. Use gdexp report {folder}.")
    sweep = open_sweep(folder, uri)
    store = Store(sweep.location)
    store.use_experiment(sweep.experiment)
    runs, curves = save_views(sweep, store, run_colors(sweep, store.tag_values(COLOR_TAG)))

    def show(address: str) -> None:
        print(f"Runs:   {address}{runs}\nCurves: {address}{curves}", flush=True)
        if (total := len(sweep.results)) > RUNS_AT_FIRST:
            print(
                f'MLflow loads the best {RUNS_AT_FIRST} of {total:,} runs; "Load more" adds more.'
            )
        if browser and sys.stdout.isatty():
            Thread(target=webbrowser.open, args=[address + runs]).start()

    if sweep.location.is_server and not sweep.location.uri.startswith("http"):
        print(f"Open the experiment {sweep.experiment} in the UI of {sweep.location}.")
        return 0
    if sweep.location.is_server:
        show(without_secrets(sweep.location.uri).replace("***@", "").rstrip("/"))
        if OWN_VIEW in runs:
            print(_KEEPING_THE_VIEW, file=sys.stderr)
        return 0
    try:
        listener = socket.create_server((_HOST, port))
    except (OSError, OverflowError) as error:
        raise GdexpError(f"Cannot use port {port}. Leave --port out to get a free one.") from error
    # The port listens already, so a request that comes early waits for the app.
    with listener, suppress(KeyboardInterrupt), explaining(sweep.location):
        show(f"http://{_HOST}:{listener.getsockname()[1]}")
        print("Press Ctrl-C to stop.", flush=True)
        serve(store, listener)
    return 0
