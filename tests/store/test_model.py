"""A run as an MLflow model: loaded, registered and served by the real MLflow."""

import json
import logging
import os
import platform
import shutil
import signal
import subprocess
import sys
import tomllib
from contextlib import contextmanager, nullcontext
from http.client import HTTPConnection
from pathlib import Path

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array, csr_matrix, dok_array

import gdexp
from tests.store.test_server import answers, free_port, mlflow_server
from tests.support import CHECKOUT, posix_only, wait_until

# 价格 = 1 + 2·面积 + 3·rate + 10 in the district 12. The other district is 007.
HOUSES = "面积,区,rate,价格\n" + "".join(
    f"{size},{district},{rate}%,{1 + 2 * size + 3 * rate + 10 * (district == '12')}\n"
    for district in ("007", "12")
    for size, rate in ((2.25, 5), (5.5, 9), (3.75, 4), (7.5, 6))
)
NEW = {"面积": [10, 20], "区": ["12", "007"], "rate": [2, 3]}
PRICES = [37, 50]
JSON, STORE = "application/json", "outputs/mlflow.db"
# y = 1 + 2a + 3b
PLANE = [(a, b, 1 + 2 * a + 3 * b) for a, b in ((1, 2), (4, 1), (3, 7), (9, 2))]


def fitted(project, name, content, *words):
    project.write(name, content)
    project.run("dataset=file", f"dataset.path={name}", "optimizer=analytic", *words)
    return project.results[0]


def houses(project, *words):
    return fitted(project, "houses.csv", HOUSES, "dataset.categorical=['区']", *words)


def load(project, row):
    return mlflow.pyfunc.load_model(str(project.artifact(row, "model")))


def described(schema):
    return {column.name: column.type.name for column in schema.inputs}


@pytest.fixture
def logged(caplog):
    """MLflow's warnings go to a logger that does not pass them on."""
    (logger := logging.getLogger("mlflow")).addHandler(caplog.handler)
    yield lambda: [r.getMessage() for r in caplog.records if r.levelno >= logging.WARNING]
    logger.removeHandler(caplog.handler)


@pytest.mark.filterwarnings("error::UserWarning")
def test_the_model_describes_itself_and_loads_and_predicts_without_a_warning(project, logged):
    model = load(project, row := houses(project))
    signature = model.metadata.signature
    assert described(signature.inputs) == {"面积": "double", "区": "string", "rate": "string"}
    assert described(signature.outputs) == {"prediction": "double"}
    flavor = model.metadata.flavors["python_function"]
    assert flavor["python_version"] == platform.python_version()
    frame = pd.DataFrame(NEW)
    for given in (
        frame,
        frame.assign(价格=0, name=["Ann", "Bo"]).iloc[:, ::-1],
        frame.astype({"区": "category", "面积": "Int64"}),
        NEW,
        {name: np.array(cells) for name, cells in NEW.items()},
        frame.to_dict("records"),
    ):
        assert model.predict(given)["prediction"].tolist() == pytest.approx(PRICES)
    one = model.predict({"面积": 20, "区": 7, "rate": 3})
    assert one["prediction"].tolist() == pytest.approx([50])
    assert not logged()

    for given in (frame.to_numpy(), pd.DataFrame(frame.to_numpy())):
        with pytest.warns(UserWarning, match="by position"):
            assert model.predict(given)["prediction"].tolist() == pytest.approx(PRICES)
    with pytest.warns(UserWarning, match="1 row with a missing value"):
        found = model.predict(NEW | {"面积": [10, None]})["prediction"]
    assert found.tolist() == pytest.approx([37, np.nan], nan_ok=True)
    with pytest.raises(gdexp.GdexpError, match="lacks the column rate"):
        model.predict(frame.drop(columns="rate"))
    with pytest.raises(gdexp.GdexpError, match="do not form a table"):
        model.predict(NEW | {"面积": [10]})

    folder = project.artifact(row, "model")
    listed = Path(mlflow.pyfunc.get_model_dependencies(str(folder))).read_text("utf-8")
    required = {line for line in listed.splitlines() if not line.startswith("#")}
    declared = tomllib.loads((CHECKOUT / "pyproject.toml").read_text("utf-8"))["project"]
    assert {"mlflow>=3.19,<4"} < required <= set(declared["dependencies"])
    assert not [file for file in folder.iterdir() if "3.75" in file.read_text("utf-8")]


def test_tables_and_matrices_stand_in_for_each_other(project):
    table = "a,b,y\n" + "".join(f"{a},{b},{y}\n" for a, b, y in PLANE)
    on_table = load(project, fitted(project, "t.csv", table))
    x = np.array([[1, 0], [2, 5]])
    for given in (x, x.astype("float32"), x.tolist(), csr_matrix(x), csr_array(x), dok_array(x)):
        assert on_table.predict(given)["prediction"].tolist() == pytest.approx([3, 20])

    row = fitted(project, "t.svm", "".join(f"{y} 1:{a} 100000:{b}\n" for a, b, y in PLANE))
    on_matrix = load(project, row)
    assert on_matrix.metadata.signature.inputs.inputs[0].shape == (-1, 100_000)
    assert project.artifact(row, "model/MLmodel").stat().st_size < 1000
    named = {"x100000": [0, 5], "x1": [1, 2]}
    wide = csr_array(([1, 2, 5], ([0, 1, 1], [0, 0, 99_999])))
    for given in (wide, wide.toarray(), named, pd.DataFrame(named)):
        assert on_matrix.predict(given)["prediction"].tolist() == pytest.approx([3, 20])


@pytest.mark.parametrize(
    ("labels", "kind"),
    [
        ([0, 1], "long"),
        ([0.5, 1], "double"),
        (["1_1", "1_2"], "string"),
        (list("丙乙甲"), "string"),
    ],
)
@pytest.mark.filterwarnings("ignore:Hint. Inferred schema")
def test_a_classifiers_signature_has_the_columns_that_it_gives(project, labels, kind):
    rows = "".join(f"{10 * i + d},{label}\n" for i, label in enumerate(labels) for d in (-1, 0, 1))
    words = "objective=logistic", "objective.l2=0.01"
    model = load(project, fitted(project, "t.csv", f"x,y\n{rows}", *words))
    found = model.predict({"x": [10 * i for i in range(len(labels))]})
    assert found["prediction"].tolist() == labels
    outputs = described(model.metadata.signature.outputs)
    assert outputs == described(mlflow.models.infer_signature(found).inputs)
    assert outputs["prediction"] == kind


def test_mlflow_still_checks_the_input_of_other_models(project):
    folder = shutil.copytree(project.artifact(houses(project), "model"), project.root / "other")
    mlflow.pyfunc.load_model(str(folder))
    other = mlflow.models.Model.load(str(folder))
    other.flavors["python_function"]["loader_module"] = "another.loader"
    with pytest.raises(mlflow.MlflowException, match="missing inputs"):
        mlflow.pyfunc.PyFuncModel(other, mlflow.pyfunc.PythonModel()).predict({"面积": 1.0})


def test_a_model_of_format_2_loads_as_before():
    folders = list(Path(__file__).with_name("format_2").glob("outputs/artifacts/*/*/model"))
    assert folders
    for folder in folders:  # They fitted y = 11 + 2x − 10·[城市 = 北京].
        found = mlflow.pyfunc.load_model(str(folder)).predict({"x": 10, "城市": "北京"})
        assert found["prediction"].tolist() == pytest.approx([21], abs=0.01)


@contextmanager
def served(model_uri, tracking_uri):
    """A function that posts to `mlflow models serve`, and gives the predictions or the refusal."""
    port = free_port()
    command = [sys.executable, "-m", "mlflow", "models", "serve", "-m", model_uri]
    command += ["--env-manager", "local", "-h", "127.0.0.1", "-p", str(port)]
    environment = os.environ | {
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_TRACKING_URI": tracking_uri,
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",  # MLflow starts `uvicorn`.
        "PYTHONPATH": str(CHECKOUT),
    }

    def post(body):
        kind, text = ("text/csv", body) if isinstance(body, str) else (JSON, json.dumps(body))
        connection = HTTPConnection("127.0.0.1", port, timeout=30)
        connection.request("POST", "/invocations", text.encode(), {"Content-Type": kind})
        answer = json.load(response := connection.getresponse())
        if response.status == 400:
            return answer["message"]
        return [row["prediction"] for row in answer["predictions"]]

    server = subprocess.Popen(command, env=environment, start_new_session=True)
    try:
        wait_until(lambda: answers(port), seconds=120)
        yield post
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


@posix_only
@pytest.mark.slow
@pytest.mark.parametrize("store", ["embedded", "server"])
def test_a_registered_model_is_served(project, tmp_path_factory, monkeypatch, logged, store):
    port, home, is_remote = free_port(), tmp_path_factory.mktemp("elsewhere"), store == "server"
    uri = f"http://127.0.0.1:{port}" if is_remote else f"sqlite:///{project.root}/{STORE}"
    with mlflow_server(home, port) if is_remote else nullcontext():
        run_id = houses(project, *[f"tracking.uri={uri}"] * is_remote)["run_id"]
        monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
        version = mlflow.register_model(f"runs:/{run_id}/model", "房价").version
        mlflow.MlflowClient().set_registered_model_alias("房价", "champion", version)
        if not is_remote:  # The project moves, and the next command tells its store.
            monkeypatch.chdir(shutil.move(project.root, home / "moved"))
            monkeypatch.delenv("MLFLOW_TRACKING_URI")
            project.run("list")
            monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := f"sqlite:///{home}/moved/{STORE}")
        for name in (f"runs:/{run_id}/model", "models:/房价/1", "models:/房价@champion"):
            found = mlflow.pyfunc.load_model(name).predict(NEW)["prediction"]
            assert found.tolist() == pytest.approx(PRICES)
        assert not logged()

        frame = pd.DataFrame(NEW).assign(rate=["2%", "3%"], name=["Ann", "Bo"])
        records = frame.to_dict("records")
        with served("models:/房价@champion", uri) as post:
            for body in (
                {"dataframe_split": frame.to_dict("split")},
                {"dataframe_split": {"data": pd.DataFrame(NEW).to_numpy().tolist()}},
                {"dataframe_records": records},
                {"instances": records},
                {"inputs": records},
                {"inputs": NEW},
                frame.to_csv(),
            ):
                assert post(body) == pytest.approx(PRICES)
            assert post({"inputs": records[0]}) == pytest.approx([37])
            assert post({"inputs": [[20, 7, 3]]}) == pytest.approx([50])
            assert "lacks the column rate" in post({"inputs": {"面积": 20, "区": 7}})
            holes = [records[0], *(records[1] | {name: None} for name in NEW)]
            for key in ("dataframe_records", "instances", "inputs"):
                assert post({key: holes}) == pytest.approx([37, *[np.nan] * 3], nan_ok=True)
