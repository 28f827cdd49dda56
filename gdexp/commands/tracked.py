"""Carrying out a plan: computing the runs that the store lacks, and recording them."""

import shutil
from collections.abc import Container, Iterable
from pathlib import Path

from gdexp.commands.outputs import check_sweep_folder, write_hydra_files
from gdexp.commands.races import Batches, Races
from gdexp.commands.report_keys import check_typed
from gdexp.config.overrides import masked
from gdexp.config.planner import Plan
from gdexp.config.resolve import PlannedRun
from gdexp.config.style import Style
from gdexp.errors import GdexpError, StoreError
from gdexp.ranking.labels import run_name
from gdexp.ranking.record import Run
from gdexp.runner.dispatch import Dispatcher
from gdexp.runner.jobs import Digests, Job
from gdexp.runner.recording import Task, record_all
from gdexp.store.connection import in_background
from gdexp.store.location import Location
from gdexp.store.provenance import environment_tags, run_key
from gdexp.store.store import Store
from gdexp.store.sweep_lock import SweepLock
from gdexp.store.sweeps import Sweep
from gdexp.text import command_line, count
from gdexp.views.files.csv_files import write_tables
from gdexp.views.terminal.progress import Progress


def report_if_asked(plan: Plan, done: Sweep, said: Container[str] = ()) -> None:
    if plan.report.write and done.results:
        from gdexp.commands.report import write_report

        write_report(done, None, said=said)


def run_plan(plan: Plan, words: list[str]) -> Sweep:
    root = Path.cwd()
    location = Location.of(root, plan.tracking.uri)
    entries = [Run(run.config, run_name(run.config, plan.varied)) for run in plan.runs]
    command = command_line(["gdexp", *masked(words, plan.secret_keys)])
    done = Sweep(
        plan.folder,
        location,
        plan.tracking.experiment,
        command,
        plan.varied,
        entries,
        not plan.tracking.reuse,
        plan.report.point,
        plan.report.accuracy,
        lambda run_id: store.artifacts(run_id),
        plan.report.cost,
        plan.given,
        style=Style(**plan.report.chosen),
    )
    races, digests = Races(plan.runs, done), Digests()
    check_sweep_folder(done)
    with (
        SweepLock(plan.folder, location.outputs) as lock,
        Progress(len(entries)) as progress,
        Dispatcher(
            lock.pending, progress, [run.config for run in entries], plan.workers, plan.launch
        ) as dispatcher,
    ):
        try:
            dispatcher.start(Job(plan.runs[0].config, root, plan.tracking.curve_points))
            digesting = in_background(lambda: _first_tasks(plan, done, races, digests, dispatcher))
            store = Store(location, create=True)
            store.use_experiment(plan.tracking.experiment, create=True)
            store.discard_abandoned(lock.has_ended)
            missing = _missing(digesting.result(), plan, store, lock)
            if races.tuned and plan.tracking.reuse:
                coarser = {_key(run, plan, digests): place for place, run in races.coarser()}
                for key, stored in store.finished(coarser).items():
                    races.recall(coarser[key], stored)
                missing = {key: t for key, t in missing.items() if not races.is_recalled(t)}
            progress.advance(len(entries) - len(missing))
            _record(store, races.final(_arrivals(dispatcher, missing)), plan)
            if places := races.settle():
                dispatcher.close_order()
                missing = _missing(_tasks(plan, done, races, digests, places), plan, store, lock)
                progress.advance(-len(missing))
                _record(store, _arrivals(dispatcher, missing), plan)
            _tag(store, done, plan.tracking.tags | done.membership, progress)
        except KeyboardInterrupt:
            progress.say(
                f"Recorded {count(sum(bool(entry.run_id) for entry in entries), 'run')}. "
                "Repeat the command to carry out the rest."
            )
            raise
        finally:
            if any(entry.status != "pending" for entry in entries):
                done.save()
                write_tables(done, done.folder)
                write_hydra_files(done.folder, plan.hydra_files)
    check_typed(done, plan.typed)
    return done


def _arrivals(dispatcher: Dispatcher, tasks: dict[str, Task]) -> Batches:
    batches = dispatcher.results([task.job for task in tasks.values()])
    return ([(tasks[job.key], folder) for job, folder in batch] for batch in batches)


def _record(store: Store, arrivals: Batches, plan: Plan) -> None:
    if outage := record_all(store, arrivals):
        raise GdexpError(
            f"{outage} The results are safe in {plan.folder}; repeat the command to record them."
        )


def _tag(store: Store, done: Sweep, tags: dict[str, str], progress: Progress) -> None:
    """Tag all the runs. Someone who may only read the store still gets the reused results."""
    try:
        store.tag_runs(done.results, lambda _: tags)
    except StoreError as error:
        progress.say(f"The runs did not get this sweep's tags. {error}")


def _key(run: PlannedRun, plan: Plan, digests: Digests) -> str:
    inputs = digests.of(run.config, Path.cwd())
    return run_key(run.identity, inputs.data, inputs.code, plan.tracking.curve_points)


def _first_tasks(
    plan: Plan, done: Sweep, races: Races, digests: Digests, dispatcher: Dispatcher
) -> dict[str, Task]:
    tasks = _tasks(plan, done, races, digests, range(len(plan.runs)))
    if not plan.tracking.reuse:  # The store has no say, so there is no need to wait for it.
        dispatcher.order([task.job for task in tasks.values()])
    return tasks


def _tasks(
    plan: Plan, done: Sweep, races: Races, digests: Digests, places: Iterable[int]
) -> dict[str, Task]:
    """A task for each of these runs, by its key. A run whose inputs cannot be read fails here."""
    root, points, tasks = done.location.root, plan.tracking.curve_points, {}
    shared = {"gdexp.sweep": done.folder.name, **environment_tags(root), **plan.tracking.tags}
    for place in places:
        run, entry = races.runs[place], done.entries[place]
        inputs = digests.of(run.config, root)
        if inputs.failure:
            entry.fail(inputs.failure)
            continue
        key = _key(run, plan, digests)
        tags = shared | {
            **races.tags(place),
            "gdexp.key": key,
            "gdexp.command": run.command,
            "gdexp.code_digest": inputs.code,
        }
        if inputs.data:
            tags["gdexp.data_digest"] = inputs.data
        tasks[key] = Task(entry, Job(run.config, root, points, key, inputs.stamp), tags)
    return tasks


def _missing(tasks: dict[str, Task], plan: Plan, store: Store, lock: SweepLock) -> dict[str, Task]:
    """Fill in the runs that the store already has, and return the tasks of the others."""
    if not plan.tracking.reuse:
        return tasks
    lock.adopt(tasks)
    for key, stored in store.finished(tasks).items():
        entry = tasks.pop(key).entry
        entry.take(stored)
        entry.reused = True
        shutil.rmtree(lock.pending / key, ignore_errors=True)
    return tasks
