"""MLflow's own web app, served from this process: one worker, and nothing to outlive it."""

import os
import socket
import warnings
from typing import Any

from gdexp.store.store import Store

# Otherwise the UI opens an assistant's panel over the table, and a run's page in its GenAI view.
_PREFERENCES = (
    b'<script>localStorage["mlflow.assistant.fab.autoOpenedOnFirstLoad_v1"]=true;'
    b'localStorage["mlflow.workflowType_v1"]=\'"machine_learning"\'</script>'
)


def serve(store: Store, listener: socket.socket) -> None:
    """Serve the store's UI until Ctrl-C."""
    uri = store.client.tracking_uri  # Connecting turns telemetry off before MLflow is imported.
    import uvicorn
    from flask import request
    from mlflow import server
    from mlflow.server import constants

    os.environ[constants.BACKEND_STORE_URI_ENV_VAR] = uri
    os.environ[constants.ARTIFACT_ROOT_ENV_VAR] = store.location.artifacts_uri
    os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"

    @server.app.after_request
    def open_on_the_table(response: Any) -> Any:
        if request.path == "/" and response.status_code == 200:
            response.direct_passthrough = False
            response.set_data(response.get_data().replace(b"<head>", b"<head>" + _PREFERENCES))
        return response

    with warnings.catch_warnings(action="ignore"):
        from mlflow.server.fastapi_app import app

    async def tracking_only(scope: Any, receive: Any, send: Any) -> None:
        # The assistant would look for language-model servers, which the user never named.
        if "/assistant" in scope["path"]:
            scope = scope | {"path": "/no-assistant"}
        await app(scope, receive, send)

    # Without start-up hooks, MLflow does not contact Docker.
    config = uvicorn.Config(
        tracking_only, lifespan="off", log_level="critical", timeout_graceful_shutdown=1
    )
    uvicorn.Server(config).run([listener])
