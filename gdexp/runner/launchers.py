"""Handing runs to one of Hydra's own launchers, such as joblib or Slurm."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from gdexp.config.hydra_api import create_hydra, create_launcher
from gdexp.config.overrides import literal
from gdexp.config.planner import Launch
from gdexp.config.plugins import adopt_import_path, import_path
from gdexp.runner.cluster import follow, job_name

Item = TypeVar("Item")
_MOST_JOBS = 64  # Each job starts Python and loads its data, so runs travel in chunks.


def launch(
    spec: Launch,
    folder: Path,
    items: Sequence[Item],
    work: Callable[[Sequence[Item]], None],
    jobs: int | None,
) -> None:
    """Call `work` on chunks of the items, wherever the launcher puts them."""
    hydra = create_hydra(spec.folders, spec.local)
    overrides = [
        "hydra/hydra_logging=disabled",
        "hydra/job_logging=disabled",
        *spec.overrides,
        "hydra.job.chdir=false",
        "hydra.output_subdir=null",
        "++tracking.uri=null",  # Launchers write the config to disk, and it may hold a password.
        f"hydra.job.name={job_name(folder)}",
        literal("hydra.sweep.dir", str(folder / "jobs")),
    ]
    config = hydra.config_loader.load_configuration(spec.config_name, overrides, RunMode.MULTIRUN)
    HydraConfig.instance().set_config(config)
    jobs = min(len(items), jobs or _default_jobs(config))
    chunks = [items[len(items) * i // jobs : len(items) * (i + 1) // jobs] for i in range(jobs)]
    launcher = create_launcher(hydra, config, partial(_work_on_chunk, work, chunks, import_path()))
    task = list(config.hydra.overrides.task)
    start = partial(launcher.launch, [[*task, f"+chunk={i}"] for i in range(jobs)], 0)
    if "submitit_folder" in config.hydra.launcher:
        follow(start, folder)
    else:
        for job in start():
            job.return_value  # noqa: B018  Raises what the job raised.


def _default_jobs(config: DictConfig) -> int:
    if "n_jobs" not in config.hydra.launcher:
        return _MOST_JOBS
    from joblib import effective_n_jobs

    return int(effective_n_jobs(config.hydra.launcher.n_jobs))


def _work_on_chunk(
    work: Callable[[Sequence[Item]], None],
    chunks: list[Sequence[Item]],
    path: list[str],
    config: DictConfig,
) -> None:
    adopt_import_path(path)
    work(chunks[config.chunk])
