"""MLflow's UI, with links that land on one sweep."""

import socket
import sys
import webbrowser
from contextlib import suppress
from pathlib import Path
from threading import Thread

from gdexp.errors import GdexpError
from gdexp.store.connection import explaining
from gdexp.store.links import save_views
from gdexp.store.server import serve
from gdexp.store.sweeps import open_sweep
from gdexp.text import without_secrets

_HOST = "127.0.0.1"


def ui(folder: Path | None, uri: str | None, port: int, browser: bool) -> int:
    sweep, store = open_sweep(folder, uri)
    runs, curves = save_views(sweep, store)

    def show(address: str) -> None:
        print(f"Runs:   {address}{runs}\nCurves: {address}{curves}", flush=True)
        if browser and sys.stdout.isatty():
            Thread(target=webbrowser.open, args=[address + runs]).start()

    if sweep.location.is_server and not sweep.location.uri.startswith("http"):
        print(f"Open the experiment {sweep.experiment} in the UI of {sweep.location}.")
        return 0
    if sweep.location.is_server:
        show(without_secrets(sweep.location.uri).replace("***@", "").rstrip("/"))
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
