"""The command line. Each command imports only what it needs, to start quickly."""

import argparse
import gc
import io
import os
import signal
import sys
from threading import Event
from typing import NoReturn

from gdexp.errors import GdexpError, explaining_memory, usage_error
from gdexp.runner.child import start_early
from gdexp.text import user_path, without_secrets

_STORE = "tracking.uri=URI names another store"
_REPORT_KEYS = (
    "report.figures, .size, .xscale, .yscale, .xlim, .ylim, .order, .labels.METHOD, .accuracy, "
    ".cost and .point change what is shown; gdexp --help explains them"
)
_PREFIXES = {"predict": "dataset.", "report": "report.", "export": "report."}  # of their own keys
_COMMANDS = {
    "ui": f"Compare a sweep's runs in MLflow's UI. {_STORE}.",
    "list": "Show this project's sweeps, each with its command and its best result.",
    "show": f"Print a run's verdict, config and θ, and the command that repeats it. {_STORE}.",
    "report": f"Write one interactive HTML file about a sweep, or several as one. "
    f"{_STORE}. {_REPORT_KEYS}.",
    "export": f"Write figures, tables and runs for a paper or a co-author. "
    f"{_STORE}. {_REPORT_KEYS}.",
    "reproduce": f"Run again from the stored config, and compare the numbers. {_STORE}.",
    "predict": f"Apply a run's θ to new rows, as CSV. {_STORE}; dataset.header, .decimal, "
    ".encoding, .sheet and .na_values apply to TABLE.",
}
_interrupted = Event()


def run() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    # Imports make a million objects that stay; looking them over again and again is wasted time.
    gc.set_threshold(100_000, 1000)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Its idle threads spin while it loads.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _interrupt)
    status = main(sys.argv[1:], cold=True)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.freeze()
    sys.exit(status)


class _CtrlC(KeyboardInterrupt):
    """Python takes a plain one that has passed through `exec` for uncaught, and dies of it."""


def _interrupt(*_: object) -> NoReturn:
    _interrupted.set()
    raise _CtrlC


def main(words: list[str], cold: bool = False) -> int:
    """A `cold` process has yet to load its libraries."""
    try:
        if cold and all("=" in word or word == "-m" for word in words):  # plainly a sweep
            start_early()
        return _dispatch(words)
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except GdexpError as error:
        message = str(error)
    except OSError as error:
        message = str(GdexpError.from_os(error))
    print(f"Error: {without_secrets(message)}", file=sys.stderr)
    return 1


def _dispatch(words: list[str]) -> int:
    try:
        with explaining_memory():
            if words and words[0] in _COMMANDS:
                return _command(words[0], words[1:])
            from gdexp.commands.sweep import sweep_command

            return sweep_command(words)
    except Exception:
        if _interrupted.is_set():  # A library that is loading turns Ctrl-C into errors of its own.
            raise KeyboardInterrupt from None
        raise


def _command(name: str, words: list[str]) -> int:
    parser = argparse.ArgumentParser(f"gdexp {name}", description=_COMMANDS[name])
    parser.error = usage_error  # type: ignore[method-assign]
    if name in ("ui", "report", "export"):
        count = "?" if name == "ui" else "*"
        parser.add_argument(
            "sweep", nargs=count, type=user_path, metavar="SWEEP_DIR", help="default: the latest"
        )
    elif name != "list":
        label = "RUN_ID|SWEEP_DIR" if name == "reproduce" else "RUN_ID"
        parser.add_argument("run", metavar=label, help="the start of a run id is enough")
    if name == "predict":
        parser.add_argument("table", metavar="TABLE")
    if name in ("report", "predict"):
        parser.add_argument("-o", "--output", type=user_path, metavar="FILE")
    if name == "export":
        parser.add_argument("-o", "--output", type=user_path, metavar="DIR", required=True)
    if name == "ui":
        parser.add_argument("--port", type=int, default=0, help="default: any free one")
        parser.add_argument("--no-browser", action="store_true", help="only print the links")
    prefixes = "tracking.uri=", _PREFIXES.get(name, "tracking.uri=")
    overrides = [word for word in words if word.lstrip("+").startswith(prefixes) and "=" in word]
    keys = dict(word.lstrip("+").split("=", 1) for word in overrides)
    given = parser.parse_intermixed_args([word for word in words if word not in overrides])
    uri = keys.pop("tracking.uri", None)

    if name == "ui":
        from gdexp.commands.ui import ui

        return ui(given.sweep, uri, given.port, not given.no_browser)
    if name == "report":
        from gdexp.commands.report import report

        return report(given.sweep, uri, given.output, keys)
    if name == "export":
        from gdexp.commands.export import export

        return export(given.sweep, uri, given.output, keys)
    if name == "list":
        from gdexp.commands.listing import list_sweeps

        return list_sweeps(uri)
    if name == "show":
        from gdexp.commands.show import show

        return show(given.run, uri)
    if name == "predict":
        from gdexp.commands.predict import predict

        return predict(given.run, given.table, uri, given.output, keys)
    from gdexp.commands.reproduce import reproduce

    return reproduce(given.run, uri)
