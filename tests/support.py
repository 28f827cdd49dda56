"""Small tables with known answers, and ways to run gdexp and read back what it did."""

import csv
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import psutil
import pytest
import yaml

from gdexp.cli import main
from gdexp.config.hydra_api import PACKAGED_CONFIGS, argument_parser
from gdexp.config.planner import make_plans
from gdexp.config.plugins import load_class
from gdexp.methods.base import Iterative
from gdexp.store.connection import connect
from gdexp.store.location import Location, sqlite_uri
from gdexp.store.store import Store

CHECKOUT = Path(__file__).parents[1]
PUBLIC = CHECKOUT.parent / "shared" / "data"
needs_public_data = pytest.mark.skipif(  # In CI, a test fails without it.
    not (PUBLIC.is_dir() or os.environ.get("CI")), reason="no public data beside the checkout"
)
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
MAIN_SWEEP = "-m", "optimizer.lr=0.1,0.01,0.001"

# Its optimum is θ = (0.8, 2.2), with J = 0.08.
X, Y = np.arange(1.0, 6.0), np.array([3.0, 5, 8, 9, 12])
TABLE_A = "x,y\n1,3\n2,5\n3,8\n4,9\n5,12\n"


def option(group, name):
    """The class behind a packaged option."""
    text = (PACKAGED_CONFIGS / group / f"{name}.yaml").read_bytes()
    return load_class(yaml.safe_load(text)["_target_"], CHECKOUT)


def packaged(group):
    return [option(group, file.stem) for file in sorted(PACKAGED_CONFIGS.glob(f"{group}/*.yaml"))]


METHODS = [method for method in packaged("optimizer") if issubclass(method, Iterative)]
OBJECTIVES = packaged("objective")


def cases(*axes, quick):
    """Every combination of the axes' values. Those that `quick` rejects are left to `make slow`.

    Each combination of method, loss, penalty and dense or sparse rows takes a second to compile.
    So `quick` should cover every value, and prefer combinations that other tests compile anyway.
    """
    return [
        pytest.param(*case, marks=() if quick(*case) else pytest.mark.slow)
        for case in product(*axes)
    ]


def regression(seed, rows=40, columns=3):
    random = np.random.default_rng(seed)
    x = random.standard_normal((rows, columns)) + random.standard_normal(columns)
    return x, x @ random.standard_normal(columns) + 1 + 0.3 * random.standard_normal(rows)


def suited_target(loss, values):
    """A target of the kind that the loss declares, which rises with these values."""
    if loss.target == "nonnegative":  # These are counts, and some of them are 0.
        return np.floor(np.exp((values - values.mean()) / values.std() + 0.5))
    return values if loss.target == "real" else 1.0 * (values > np.median(values))


def permutation(random, rows):
    order = np.arange(rows)
    for i, draw in enumerate(random.random(rows)):
        j = int(draw * (i + 1))
        order[[i, j]] = order[[j, i]]
    return order


def with_ones(x):
    return np.column_stack([np.ones(len(x)), x])


def plan(*words, root=CHECKOUT):
    return make_plans(argument_parser().parse_intermixed_args(words), root)[0]


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def drawn(page, title):
    """The traces of the report's figure with this title."""
    start = page.index('[{"', page.index(f"<h3>{title}</h3>"))
    return json.JSONDecoder().raw_decode(page, start)[0]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (answer := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.003)
    return answer


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@dataclass
class Said:
    status: int
    out: str
    err: str

    @property
    def text(self):
        """Both streams, with wrapped lines joined."""
        return " ".join((self.out + self.err).split())


def downgrade(database):
    """Take a store back by some of MLflow's own migrations."""
    from alembic import command
    from mlflow.store.db.utils import _get_alembic_config

    command.downgrade(_get_alembic_config(sqlite_uri(database)), "-3")


def mounted(folder, how):
    """A command prefix that runs it with `mount HOW FOLDER` in force, for it alone."""
    script = f'mount {how} "$PWD" && cd "$PWD" && exec "$@"'
    prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"], cwd=folder).returncode:
        assert not os.environ.get("CI"), "CI must be able to mount"
        pytest.skip("cannot mount a private file system")
    return prefix


class Project:
    """A launch directory."""

    def __init__(self, root, capture=None):
        self.root, self.capture = root, capture

    def write(self, name, content):
        (path := self.root / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def run(self, *words, status=0):
        """The command line in this process, which spares each test MLflow's import."""
        self.capture.readouterr()
        said = Said(main(list(words)), *self.capture.readouterr())
        assert said.status == status, said
        return said

    def create_store(self):
        """This spares a command in its own process the seconds of importing MLflow to do it."""
        Store(Location(self.root, None), create=True).use_experiment("gdexp", create=True)

    def start(self, *words, **options):
        environment = os.environ | {"PYTHONPATH": str(CHECKOUT)} | options.pop("env", {})
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
        command = [*options.pop("prefix", []), sys.executable, "-m", "gdexp", *words]
        return subprocess.Popen(command, env=environment, **{"cwd": self.root} | pipes | options)

    def shell(self, *words, status=0, **options):
        """The command line in a process of its own."""
        process = self.start(*words, **options)
        out, err = process.communicate(timeout=200)
        assert process.returncode == status, (out, err)
        return Said(status, out, err)

    @property
    def folder(self):
        return max(self.root.glob("outputs/*/results.csv")).parent

    @property
    def results(self):
        return read_csv(self.folder / "results.csv")

    def artifact(self, row, name):
        return self.root / "outputs" / "artifacts" / row["run_id"] / "artifacts" / name

    def theta(self, row=None):
        path = self.artifact(row or self.results[0], "theta.json")
        return json.loads(path.read_text("utf-8"))["theta"]

    def bits(self):
        """Every number of the latest sweep, as written."""
        return {
            row["name"]: [
                self.artifact(row, "theta.json").read_bytes(),
                [point | {"seconds": ""} for point in read_csv(self.artifact(row, "curve.csv"))],
            ]
            for row in self.results
        }

    def sql(self, statement, *values, file="outputs/mlflow.db"):
        with closing(sqlite3.connect(self.root / file)) as db, db:
            return db.execute(statement, values).fetchall()

    def client(self, uri=None):
        return connect(Location(self.root, uri), create=False)

    def runs(self, uri=None):
        client = self.client(uri)
        return client.search_runs([e.experiment_id for e in client.search_experiments()])
