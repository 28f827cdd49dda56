"""Running a sweep, from the command line and from Python.

Imports are put off for as long as possible, so that help and typing errors are answered quickly.
"""

from pathlib import Path
from typing import TYPE_CHECKING

from gdexp.config.hydra_api import argument_parser
from gdexp.config.inspection import asks_to_inspect, inspect
from gdexp.errors import GdexpError

if TYPE_CHECKING:
    import pandas


def sweep_command(words: list[str]) -> int:
    parser = argument_parser()
    arguments = parser.parse_intermixed_args(words)
    if asks_to_inspect(arguments):
        inspect(arguments, parser, Path.cwd())
        return 0
    from gdexp.config.planner import make_plans

    plans, failed = make_plans(arguments, Path.cwd()), False
    from gdexp.commands.tracked import report_if_asked, run_plan
    from gdexp.views.terminal.sweep import show_sweep

    for plan in plans:
        if len(plans) > 1:
            print("" if plan is plans[0] else "\n", f"experiment={plan.study}", sep="", flush=True)
        done = run_plan(plan, words)
        said = show_sweep(done, plan.notices, [run.words for run in plan.runs])
        report_if_asked(plan, done, said)
        failed |= not done.results or any(run.status == "failed" for run in done.entries)
    return int(failed)


def sweep(*overrides: str) -> "pandas.DataFrame":
    """Run and track a sweep, as `gdexp -m` does, and give its results with a row for each run.

    Each argument is one word of that command line. A run that could not be carried out has the
    status `failed` and its cause as the reason, or `skipped` if the method does not suit; if none
    could, that is a `GdexpError`.
    """
    import pandas

    from gdexp.commands.tracked import report_if_asked, run_plan
    from gdexp.config.planner import make_plans
    from gdexp.views.files.csv_files import result_rows

    words = ["-m", *overrides]
    arguments, unknown = argument_parser().parse_known_intermixed_args(words)
    if unknown or asks_to_inspect(arguments):
        raise GdexpError("sweep takes key=value overrides and --config-dir=DIR, and nothing else.")
    rows, notices = [], []
    for plan in (plans := make_plans(arguments, Path.cwd())):
        done = run_plan(plan, words)
        reasons = [run.on_screen(run.reason) for run in done.entries]
        if not done.results:
            raise GdexpError(" ".join(dict.fromkeys(reasons)))
        report_if_asked(plan, done)
        rows += [
            row | {"reason": reason} | ({"experiment": plan.study} if plans[1:] else {})
            for row, reason in zip(result_rows(done), reasons, strict=True)
        ]
        notices += [*plan.notices, *(notice for run in done.entries for notice in run.notices)]
    table = pandas.DataFrame(rows)
    table.attrs = {
        "folder": str(done.folder),
        "filter": done.filter,
        "notices": list(dict.fromkeys(notices)),
    }
    return table
