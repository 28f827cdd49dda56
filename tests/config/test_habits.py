"""What Hydra's users type without reading the manual."""

import re
import shlex

import pytest
import yaml

from gdexp import GdexpError
from gdexp.config.hydra_api import argument_parser
from gdexp.config.overrides import masked
from gdexp.config.planner import make_plans
from tests.support import CHECKOUT, plan

BROKEN = "a: [\n"
STUDY = "# @package _global_\nbase_lr: 0.125\n"
IN_BODY = STUDY + "optimizer:\n  lr: ${base_lr}\n"
IN_PARAMS = (
    STUDY + "hydra:\n  mode: MULTIRUN\n  sweeper:\n    params:\n      optimizer.lr: ${base_lr}"
)
THROUGH_ANOTHER = STUDY + "own:\n  a: ${base_lr}\n  b: ${.a}\noptimizer:\n  lr: ${own.b}\n"


def rates(project, *words):
    return [run.config["optimizer"]["lr"] for run in plan(*words, root=project.root).runs]


def test_conf_adds_options_and_replaces_none(project):
    for name in ("config", "optimizer/sgd", "hydra/config", "hydra/launcher/basic", "seed/a"):
        project.write(f"conf/{name}.yaml", BROKEN)
    project.write("conf/optimizer/mine.yaml", "defaults: [sgd, _self_]\nlr: 0.25\n")
    found = plan("-m", "optimizer=mine,sgd", "seed=3", root=project.root)
    assert [run.config["optimizer"]["lr"] for run in found.runs] == [0.25, "auto"]
    assert found.notices == [
        "Ignored conf/optimizer/sgd.yaml. Add --config-dir conf to replace gdexp's own."
    ]
    again = plan(*shlex.split(found.runs[0].command)[1:], root=project.root)
    assert again.runs[0].config == found.runs[0].config
    assert not plan("optimizer=adam", root=project.root).notices
    assert "line_search, mine, momentum" in project.run("--help").out
    assert "lr: 0.25" in project.run("optimizer=mine", "--cfg", "job").out


def test_a_copy_of_a_packaged_option_gets_no_notice(project):
    project.write("conf/optimizer/sgd.yaml", (CHECKOUT / "conf/optimizer/sgd.yaml").read_bytes())
    assert not plan("optimizer=sgd", root=project.root).notices


def test_a_study_may_be_added_with_a_plus(project):
    assert plan("+experiment=overshoot").runs == plan("experiment=overshoot").runs
    arguments = argument_parser().parse_args(["-m", "+experiment=overshoot,tolerance"])
    assert [p.study for p in make_plans(arguments, project.root)] == ["overshoot", "tolerance"]
    project.write("conf/experiment/mine.yaml", IN_BODY)
    project.write("conf/bare.yaml", "defaults: [{objective: parabola}, {optimizer: batch}]\n")
    assert rates(project, "--config-name=bare", "+experiment=mine") == [0.125]


@pytest.mark.parametrize("study", [IN_BODY, IN_PARAMS, THROUGH_ANOTHER])
def test_a_helper_key_can_be_set_and_swept(project, study):
    project.write("conf/experiment/mine.yaml", study)
    assert rates(project, "experiment=mine") == [0.125]
    assert rates(project, "experiment=mine", "base_lr=0.5") == [0.5]
    assert rates(project, "experiment=mine", "optimizer.lr=0.5") == [0.5]
    swept = plan("-m", "experiment=mine", "base_lr=1,2", root=project.root)
    assert swept.varied == ["optimizer.lr"]
    assert [rates(project, *run.words) for run in swept.runs] == [[1], [2]]
    with pytest.raises(GdexpError, match=r"No run uses base_lr, since you also set optimizer\.lr"):
        rates(project, "experiment=mine", "base_lr=1", "optimizer.lr=2")


@pytest.mark.parametrize(
    ("more", "word", "message"),
    [
        ("sede: 1", "seed=0", "Unknown key sede. Did you mean seed?"),
        ("optimiser:\n  lr: ${base_lr}", "seed=0", "Did you mean optimizer.lr?"),
        ("optimizer.tol: 0", "seed=0", "Indent tol under optimizer"),
        ("", "base_lrr=1", "Did you mean base_lr?"),
    ],
)
def test_a_key_that_nothing_reads_is_a_mistake(project, more, word, message):
    project.write("conf/experiment/mine.yaml", IN_BODY + more)
    with pytest.raises(GdexpError, match=re.escape(message)):
        rates(project, "experiment=mine", word)


def test_a_study_without_its_header_is_told_so(project):
    project.write("conf/experiment/mine.yaml", "seed: 1\n")
    with pytest.raises(GdexpError, match="# @package _global_"):
        rates(project, "+experiment=mine")


def test_a_runs_command_keeps_what_a_study_set_back_to_a_default(project):
    project.write("conf/experiment/mine.yaml", "# @package _global_\nobjective:\n  l2: 0\n")
    run = plan("+experiment=mine", "dataset=iris", root=project.root).runs[0]
    assert plan(*run.words, root=project.root).runs[0].config["objective"]["l2"] == 0


def test_a_folder_may_be_named_after_the_overrides_but_for_a_password():
    words = "seed=1", "optimizer=sgd", "tracking.uri=http://mei:secret@localhost"
    folder = plan(*words, "hydra.run.dir=${hydra.job.override_dirname}").folder
    assert folder.name == "optimizer=sgd,seed=1"


def test_a_password_in_a_helper_key_is_not_kept():
    words = ["+word=hunter2", "tracking.uri='http://mei:${word}@localhost'"]
    files, secret_keys = (planned := plan(*words)).hydra_files, planned.secret_keys
    assert masked(words, secret_keys)[0] == "+word=***"
    assert files[".hydra/config.yaml"]["word"] == "***"
    assert "hunter2" not in str(files)


def test_cfg_shows_the_first_run_of_a_sweep(project):
    assert "lr: 0.3\n" in project.run("-m", "optimizer.lr=0.3,0.4", "--cfg", "job").out


def test_a_sweep_leaves_its_config_where_hydra_would(project):
    words = ["optimizer.lr=0.1,0.01", "dataset.noise=0.5"]
    for _ in range(2):  # The folder is still free for a repeat.
        project.run("-m", *words, "hydra.sweep.dir=here/${dataset.noise}")
    files = {f.stem: yaml.safe_load(f.read_bytes()) for f in project.root.glob("here/0.5/.hydra/*")}
    assert files["overrides"] == files["hydra"]["hydra"]["overrides"]["task"] == words
    assert (files["config"]["optimizer"]["lr"], files["config"]["dataset"]["noise"]) == (0.1, 0.5)
    run = plan("--config-path=here/0.5/.hydra", root=project.root).runs[0]
    assert run.config == plan("optimizer.lr=0.1", "dataset.noise=0.5").runs[0].config
    assert plan(*run.words, root=project.root).runs[0].config == run.config

    theirs = project.write("theirs/.hydra/config.yaml", "model: resnet\n")
    project.run("-m", *words, "hydra.run.dir=theirs")
    assert [file.read_text() for file in theirs.parent.iterdir()] == ["model: resnet\n"]


@pytest.mark.parametrize(
    ("launcher", "package"),
    [
        ("joblib", "hydra-joblib-launcher"),
        pytest.param("submitit_slurm", "hydra-submitit-launcher", marks=pytest.mark.slow),
    ],
)
def test_a_missing_launcher_names_its_package(project, launcher, package):
    # A regular package hides the namespace package in which Hydra finds its plug-ins.
    project.write("hydra_plugins/__init__.py", "")
    said = project.shell("-m", f"hydra/launcher={launcher}", status=1)
    assert said.err.endswith(f"pip install {package}\n")
