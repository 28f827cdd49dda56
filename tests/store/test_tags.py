"""What MLflow's users expect of experiments, tags and filters."""

import json

import mlflow
import pytest

import gdexp
from gdexp.errors import GdexpError
from tests.store.test_server import free_port, gateway, mlflow_server
from tests.support import plan, posix_only

TAGS = {
    "作者": "李 O'Brien",
    "version": "1.10",
    "note": "first try, l2=0 (50%)",
    "paper.section": "007",
    "mlflow.note.content": "true",
}


def check_habits(project, monkeypatch, uri):
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "房价 '24")
    store = [f"tracking.uri={uri}"] if uri else []
    first = gdexp.sweep("optimizer.lr=0.1,0.01", "+tracking.tags.note=old", *store)
    words = [f"+tracking.tags.{key}={value}" for key, value in TAGS.items()]
    project.run("-m", "optimizer.lr=0.01,0.05,9", *words, *store)
    second = [row["run_id"] for row in project.results]
    assert second[0] == first["run_id"][1]
    assert len(project.runs(uri)) == 4

    mlflow.set_tracking_uri(uri or f"sqlite:///{project.root}/outputs/mlflow.db")

    def found(condition):
        runs = mlflow.search_runs(experiment_names=["房价 '24"], filter_string=condition)
        return runs.set_index("run_id")

    assert set(found(first.attrs["filter"]).index) == set(first["run_id"])
    runs = found(json.loads((project.folder / "sweep.json").read_bytes())["filter"])
    assert set(runs.index) == set(second)
    for key, value in TAGS.items():
        assert list(runs[f"tags.{key}"]) == [value] * 3
    assert list(found("tags.note = 'old'").index) == [first["run_id"][0]]


@pytest.fixture(autouse=True)
def forget_the_tracking_uri():
    yield
    mlflow.set_tracking_uri(None)


def test_tags_and_the_filter_reach_reused_runs(project, monkeypatch):
    check_habits(project, monkeypatch, None)


@posix_only
@pytest.mark.slow
def test_on_a_server_too_and_a_reader_still_gets_results(project, monkeypatch, tmp_path_factory):
    with mlflow_server(tmp_path_factory.mktemp("server"), port := free_port()):
        check_habits(project, monkeypatch, f"http://127.0.0.1:{port}")
        with gateway(403, behind=port) as read_only:
            said = project.run("optimizer.lr=0.1", f"tracking.uri={read_only}")
    assert "did not get this sweep's tags" in said.text
    assert project.results[0]["status"] == "converged"
    assert "filter" not in json.loads((project.folder / "sweep.json").read_bytes())


@pytest.mark.parametrize(
    ("variable", "words", "experiment"),
    [
        ("", ["experiment=overshoot"], "overshoot"),
        ("mine", ["experiment=overshoot"], "mine"),
        ("mine", ["tracking.experiment=typed"], "typed"),
        ("mine", ["tracking.experiment=gdexp"], "gdexp"),
    ],
)
def test_the_variable_names_the_experiment_unless_a_key_does(
    monkeypatch, variable, words, experiment
):
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", variable)
    assert plan(*words).tracking.experiment == experiment


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("+tracking.tags.gdexp.key=1", "is gdexp's own"),
        ("+tracking.tags.mlflow.runName=a", "is mlflow's own"),
        ("+tracking.tags.a`b=1", "needs another name"),
        ("+tracking.tags.a//b=1", "needs another name"),
        ("+tracking.tags.a=" + "x" * 8001, "over 8,000 characters"),
        ("tracking.tags=a", "tracking.tags.KEY=VALUE"),
    ],
    ids=range(6),
)
def test_a_tag_that_mlflow_or_gdexp_would_trip_over_is_refused(word, message):
    with pytest.raises(GdexpError, match=message):
        plan(word)
