"""A team's store: a real `mlflow server` on loopback."""

import getpass
import os
import signal
import socket
import ssl
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest
from werkzeug.serving import make_ssl_devcert

from tests.support import TABLE_A, posix_only, wait_until

pytestmark = posix_only
SECRET = "hunter2secret"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def answers(port):
    with suppress(OSError):
        (connection := HTTPConnection("127.0.0.1", port, timeout=5)).request("GET", "/health")
        return connection.getresponse().status == 200
    return False


@contextmanager
def mlflow_server(folder, port):
    command = [sys.executable, "-m", "mlflow", "server", "--workers", "1", "--port", str(port)]
    command += ["--backend-store-uri", "sqlite:///team.db", "--uvicorn-opts", "--lifespan off"]
    quiet = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_DISABLE_TELEMETRY": "true"}
    server = subprocess.Popen(command, cwd=folder, env=os.environ | quiet, start_new_session=True)
    try:
        wait_until(lambda: answers(port))
        yield
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


@pytest.mark.slow
def test_a_server_that_dies_mid_sweep_loses_nothing_and_no_secret_is_kept(
    project, tmp_path_factory, monkeypatch
):
    port, home = free_port(), tmp_path_factory.mktemp("server")
    uri = f"http://mei:{SECRET}@127.0.0.1:{port}"
    project.write("a.csv", TABLE_A)
    words = (
        "-m",
        "dataset=file",
        "dataset.path=a.csv",
        "optimizer.lr=geomspace(0.1,1,20)",
        f"tracking.uri={uri}",
    )
    with mlflow_server(home, port):
        process = project.start(*words)
        wait_until(lambda: len(list(home.rglob("theta.json"))) >= 3)
    out, err = process.communicate(timeout=60)
    assert process.returncode == 1
    assert "repeat the command" in err
    assert [row["status"] for row in project.results] == ["converged"] * 20
    waiting = {row["name"]: row["solve_seconds"] for row in project.results if not row["run_id"]}
    assert waiting

    with mlflow_server(home, port):
        said = project.run(*words)
        assert (
            waiting.items()
            <= {row["name"]: row["solve_seconds"] for row in project.results}.items()
        )
        runs = project.runs(uri)
        assert [run.info.status for run in runs] == ["FINISHED"] * 20
        assert {run.info.user_id for run in runs} == {getpass.getuser()}
        with gateway(403, behind=port) as read_only:
            links = project.run("ui", f"tracking.uri={read_only}").out.split()[1::2]
        assert links[0] == f"{read_only}/#/experiments/1/runs?workflowType=machine_learning"
        assert "Set MLFLOW_TRACKING_URI" in project.run("report", status=1).err
        monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
        run_id = project.results[-1]["run_id"][:8]
        shown = [
            project.run(*more)
            for more in (["predict", run_id, "a.csv"], ["reproduce", run_id], ["report"], ["ui"])
        ]
    assert float(shown[0].out.split(",")[-1]) == pytest.approx(11.8)
    assert "identical" in shown[1].out
    assert SECRET not in out + err + said.text + "".join(each.text for each in shown)
    files = [
        path for folder in (project.root, home) for path in folder.rglob("*") if path.is_file()
    ]
    assert not [path for path in files if SECRET.encode() in path.read_bytes()]


@contextmanager
def gateway(refusal, behind=None, certificate=None):
    """A proxy that passes only reads on to the port `behind`, as a team's access control does."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, content = refusal, b"no"
            if behind and (self.command == "GET" or self.path.endswith("search")):
                connection = HTTPConnection("127.0.0.1", behind)
                connection.request(self.command, self.path, body, dict(self.headers))
                status, content = (answer := connection.getresponse()).status, answer.read()
            self.send_response(status)
            self.end_headers()
            self.wfile.write(content)

        do_POST = do_GET

        def log_message(self, *words):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        if certificate:
            (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(*certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http{'s' if certificate else ''}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    ("status", "tls", "cause"),
    [
        (401, False, "wants a login"),
        (403, False, "lacks the permission"),
        (200, True, "not trusted"),
    ],
)
def test_a_refusal_is_told_by_its_cause(project, status, tls, cause):
    certificate = tls and make_ssl_devcert(str(project.root / "own"), "127.0.0.1")
    with gateway(status, certificate=certificate) as uri:
        assert cause in project.run(f"tracking.uri={uri}", status=1).err


@pytest.mark.parametrize("uri", ["azureml://127.0.0.1/x", "arn:aws:sagemaker:x:0:y/z"])
def test_other_schemes_are_left_to_mlflow(project, uri):
    assert "Install the plug-in" in project.run(f"tracking.uri={uri}", status=1).err


@pytest.mark.parametrize("listening", [False, True])
def test_an_unreachable_server_is_reported_within_fifteen_seconds(project, listening):
    with socket.socket() as mute:
        mute.bind(("127.0.0.1", 0))
        if listening:
            mute.listen()
        began = time.monotonic()
        said = project.run(
            f"tracking.uri=http://mei:{SECRET}@127.0.0.1:{mute.getsockname()[1]}", status=1
        )
    assert time.monotonic() - began < 15
    assert "does not answer" in said.err
    assert SECRET not in said.err


def test_a_folder_is_no_tracking_uri(project):
    assert "sqlite:///FILE" in project.run("tracking.uri=./mlruns", status=1).err


@pytest.mark.parametrize(
    "words",
    [
        "--tracking.uri=http://{}",
        "tracking.uri={}",
        "report tracking.url=http://{}",
        "ui --uri=http://{}",
    ],
)
def test_a_mistyped_uri_is_masked_too(project, words):
    assert (
        SECRET not in project.run(*words.format(f"mei:{SECRET}@127.0.0.1:1").split(), status=1).text
    )
