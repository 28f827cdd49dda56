import re
import shlex
import sys
from dataclasses import MISSING, fields

import hydra
import pytest
from hypothesis import given
from hypothesis import strategies as st
from omegaconf import OmegaConf

from gdexp import GdexpError
from gdexp.config.hydra_api import PACKAGED_CONFIGS
from gdexp.config.overrides import literal
from gdexp.config.run import GROUPS, Report, TopLevel, Tracking, schema_of
from gdexp.settings import dotted
from tests.support import CHECKOUT, plan

OPTIONS = [
    (group, file.stem)
    for group in GROUPS
    for file in sorted(PACKAGED_CONFIGS.glob(f"{group}/*.yaml"))
]


def values(key, *words, **more):
    return [dotted(run.config).get(key) for run in plan(*words, **more).runs]


def composed(*overrides):
    with hydra.initialize_config_dir(str(PACKAGED_CONFIGS), version_base="1.3"):
        return OmegaConf.to_container(hydra.compose("config", list(overrides)), resolve=True)


@pytest.mark.parametrize(("group", "option"), OPTIONS)
def test_a_config_file_shows_every_key_of_its_schema_with_its_default(group, option):
    node = composed(f"{group}={option}")[group]
    schema = schema_of(group, node.pop("_target_"), CHECKOUT)
    assert node == {f.name: None if f.default is MISSING else f.default for f in fields(schema)}


def test_the_top_config_shows_its_schemas_too():
    config = composed()
    assert (config["tracking"], config["report"]) == (vars(Tracking()), vars(Report()))
    assert vars(TopLevel()).items() <= config.items()


def test_every_key_has_a_comment():
    # A study and its problems only set keys that other files explain.
    studies = {*PACKAGED_CONFIGS.glob("experiment/*"), *PACKAGED_CONFIGS.glob("*/*/*")}
    for file in set(PACKAGED_CONFIGS.rglob("*.yaml")) - studies:
        for line in file.read_text("utf-8").split("\nhydra:")[0].splitlines():
            assert "#" in line or not re.match(r" *[a-z]\w*: \S", line), (file.name, line)


def test_each_run_has_the_config_that_hydra_composes():
    shared = "optimizer.tol=1e-3", "optimizer.max_iter=${dataset.seed}", "++dataset.seed=7"
    runs = plan(
        "-m", "dataset=synthetic,breast_cancer", "optimizer=sgd,adam", "optimizer.lr=0.5,2", *shared
    ).runs
    assert len(runs) == 8
    for run in runs:
        flat = dotted(run.config)
        chosen = [f"{group}={flat[f'{group}.name']}" for group in ("dataset", "optimizer")]
        expected = dotted(composed(*chosen, f"optimizer.lr={flat['optimizer.lr']}", *shared))
        settled = {key: value for key, value in expected.items() if key in flat and value != "auto"}
        assert settled.items() <= flat.items()
        assert flat["optimizer.max_iter"] == 7


def test_keys_of_no_use_are_dropped_and_twins_merged():
    words = "optimizer=batch,sgd,analytic", "optimizer.lr=0.1,0.01", "optimizer.tol=1e-4,1e-8"
    assert values("optimizer.name", "-m", *words) == ["batch"] * 4 + ["sgd"] * 4 + ["analytic"]
    assert values("seed", "-m", "optimizer=batch,sgd", "seed=range(3)") == [0, 0, 1, 2]
    assert values(
        "dataset.name", "-m", "objective=parabola,least_squares", "dataset=diabetes,synthetic"
    ) == [None, "diabetes", "synthetic"]
    assert values("optimizer.lr", "-m", "optimizer.lr=1,1.0,1e0") == [1.0]


@pytest.mark.parametrize(
    ("words", "varied"),
    [
        ("optimizer.warmup=0,10 optimizer.lr=0.1,0.2", "optimizer.warmup optimizer.lr"),
        ("objective.lower=null,0 optimizer=fista,analytic", "objective.lower optimizer.name"),
        ("optimizer=batch,momentum optimizer.beta=0.5,0.5", "optimizer.name"),
    ],
)
def test_a_key_that_is_off_in_some_runs_tells_them_apart(words, varied):
    assert plan("-m", *words.split()).varied == varied.split()


def test_an_idle_seed_gets_a_notice():
    assert "seed changes nothing" in plan("seed=3").notices[0]
    assert not plan("seed=3", "optimizer.init=random").notices


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("optimizer.lr=geomspace(1e-4,1,5)", [1e-4, 1e-3, 1e-2, 0.1, 1]),
        ("optimizer.lr=sort(geomspace(8,2,3))", [2, 4, 8]),
        ("optimizer.lr=choice(auto,0.5)", ["auto", 0.5]),
        ("optimizer.max_iter=range(10,40,10)", [10, 20, 30]),
        ("optimizer.max_iter=1e5", [100_000]),
        ("optimizer.init=[1,2],[3,4]", [[1, 2], [3, 4]]),
        ("dataset.path=房价.csv,数据/二手 房(1).csv", ["房价.csv", "数据/二手 房(1).csv"]),
        ("dataset.path=~/data [v2]/bob's.csv", ["~/data [v2]/bob's.csv"]),
        (r"dataset.path=C:\数据\a&b=c#1.csv", [r"C:\数据\a&b=c#1.csv"]),
        ("dataset.path='a,b.csv',é.csv", ["a,b.csv", "é.csv"]),
        ("dataset.target=C6H6(GT)", ["C6H6(GT)"]),
        ("dataset.target=range(km)", ["range(km)"]),
        ("dataset.target=价格（万元）", ["价格（万元）"]),
        ("dataset.target=1.50,[kg]", ["1.50", "[kg]"]),
        ("dataset.target=True", ["True"]),
        ("dataset.exclude=[日期,CO(GT),0,price [€]]", [["日期", "CO(GT)", 0, "price [€]"]]),
        ("dataset.na_values=[-200,未知]", [[-200, "未知"]]),
    ],
)
def test_values_as_users_type_them(override, expected):
    assert (
        values(override.split("=")[0], "-m", "dataset=file", "dataset.path=a.csv", override)
        == expected
    )


def test_the_rest_of_the_grammar():
    assert values("optimizer.name", "-m", "optimizer=glob([adam,an*])") == ["adam", "analytic"]
    assert values("optimizer.lr", "optimizer={lr:0.3}") == [0.3]
    assert values("optimizer.lr", "optimizer.lr=1", "-m", "optimizer.lr=2") == [2]
    assert values("objective.l2", "dataset=breast_cancer", "~objective.l2") == [0]


def check_that_the_command_repeats_the_run(name):
    run = plan(
        "dataset=file", literal("dataset.path", f"a{name}z"), "optimizer=sgd", "seed=4"
    ).runs[0]
    assert run.config["dataset"]["path"] == f"a{name}z"
    assert plan(*shlex.split(run.command)[1:]).runs[0].config == run.config


@pytest.mark.parametrize("name", ["房价 (1),2", "'\"", "\\[=]\\'"])
def test_an_awkward_name_survives_the_command_that_repeats_a_run(name):
    check_that_the_command_repeats_the_run(name)


@pytest.mark.slow
@given(
    st.text(
        st.characters(exclude_categories=["C", "Z"]) | st.sampled_from(list(" ,'\"\\[]")),
        min_size=1,
        max_size=8,
    )
)
def test_any_name_survives_the_command_that_repeats_a_run(name):
    check_that_the_command_repeats_the_run(name)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("optimizer.lr=-1", "optimizer.lr must be a number above 0, auto, tune or optimal, not -1"),
        ("optimizer.lr=true", "optimizer.lr must be"),
        ("optimizer.lr=nan", "optimizer.lr must be"),
        ("-m optimizer.lr=0.1,fast", "not 'fast'"),
        ("optimizer.lrr=1", "Did you mean optimizer.lr?"),
        ("+optimizer.lrr=1", "Unknown key optimizer.lrr"),
        ("lr=1", "Did you mean optimizer.lr?"),
        ("optimiser.lr=1", "Did you mean optimizer.lr?"),
        ("tracking.url=x", "Did you mean tracking.uri?"),
        ("optimizer=sdg", "Choose from: ada"),
        ("-m optimizer=cg,sdg", "Choose from: ada"),
        ("experiment=overshoot +optimizer=sdg", "Unknown optimizer sdg"),
        ("+optimizer=sgd", "Add -m"),
        ("objective=mgh/beal", "Did you mean mgh/beale?"),
        ("objective=formula objective.start=[1]", "one for each variable of objective.f: x, y"),
        ("optimizer=analytic optimizer.lr=0.1", "No run uses optimizer.lr"),
        ("optimizer.batch_size=8", "adam or momentum or nesterov"),
        ("optimizer.decay=1", "schedule=inverse_time"),
        ("dataset.path=a.csv", "dataset=file"),
        ("dataset=file", "Add dataset.path="),
        ("objective=parabola dataset.degree=2", "needs no data"),
        ("optimizer.lr=1,2", "Add -m"),
        ("dataset.degree=100000", "dataset.degree must be"),
        ("-m seed=range(1000000000000)", "more than 100,000 runs"),
        ("-m seed=shuffle(range(1000000000))", "more than 100,000 runs"),
        ("-m seed=range(0,5,0)", "step of 0"),
        ("-m optimizer.lr=geomspace(0,1,3)", "two ends above 0"),
        ("-m dataset.noise=interval(0,1)", "range or geomspace"),
        ("-m hydra.job.name=a,b", "cannot be swept"),
        ("-m tracking.reuse=true,false", "whole sweep"),
        ("optimizer._target_=os.system", "not a dataclass"),
        ("optimizer.lr=${nothing}", "nothing"),
        ("--config-dir nowhere", "does not exist"),
        ("predcit", "no command"),
    ],
)
def test_mistakes_name_the_key_and_the_remedy(words, message):
    with pytest.raises(GdexpError, match=re.escape(message)):
        plan(*words.split())


def test_a_users_file_wins_over_the_packaged_one(project):
    project.write("mine/optimizer/sgd.yaml", "lr: 0.25\nbatch_size: 4\n")
    words = "--config-dir", "mine", "optimizer=sgd", "optimizer.tol=0"
    config = plan(*words, root=project.root).runs[0].config["optimizer"]
    assert (config["lr"], config["batch_size"], config["tol"]) == (0.25, 4, 0)
    assert "lr: 0.25" in project.run(*words[:3], "--cfg", "job").out


def test_the_command_line_wins_over_a_study_key_by_key():
    assert values("optimizer.lr", "experiment=overshoot", "optimizer.lr=0.3,0.4") == [0.3, 0.4]
    assert values("optimizer.max_iter", "experiment=overshoot", "optimizer.lr=0.3") == [100]
    assert values("optimizer.name", "experiment=learning_rate", "optimizer=analytic") == [
        "analytic"
    ]
    assert plan("experiment=overshoot").tracking.experiment == "overshoot"


def test_a_plus_adds_to_the_options_of_a_study():
    def methods(*words):
        return values("optimizer.name", *words, "seed=0")

    own = ["sgd", "saga", "svrg"]
    assert methods("experiment=variance_reduction", "+optimizer=cg,sgd") == [*own, "cg"]
    assert methods("+optimizer=cg", "experiment=variance_reduction", "+optimizer=adam") == [
        *own,
        "cg",
        "adam",
    ]
    assert methods("experiment=variance_reduction", "optimizer=adam", "+optimizer=cg") == [
        "adam",
        "cg",
    ]
    assert methods("experiment=overshoot", "+optimizer=cg") == ["batch"] * 3 + ["cg"]
    assert plan("-m", "+dataset=iris").varied == ["dataset.name"]


def test_each_run_sees_its_own_choices_in_hydras_node():
    word = "optimizer.name='my ${hydra:runtime.choices.optimizer}'"
    assert values("optimizer.name", "-m", "optimizer=cg,adam", word) == ["my cg", "my adam"]


def test_help_and_config_are_printed_without_running(project):
    assert "adam, analytic, batch" in project.run("--help").out
    assert (
        "path: 房价.csv" in project.run("dataset=file", "dataset.path=房价.csv", "--cfg", "job").out
    )
    assert (
        "uri: http://***@host"
        in project.run("tracking.uri=http://mei:secret@host", "--cfg", "job").out
    )
    assert not list(project.root.iterdir())


def test_naming_a_library_class_leaves_loaded_modules_alone():
    before = dict(sys.modules)
    with pytest.raises(GdexpError, match="not a dataclass"):
        plan("optimizer._target_=json.JSONDecoder")
    assert before.items() <= sys.modules.items()
