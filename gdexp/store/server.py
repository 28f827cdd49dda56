"""MLflow's own web app, served from this process: one worker, and nothing to outlive it."""

import os
import socket
import warnings
from typing import Any

from gdexp.store.links import OWN_VIEW, VIEW_TAG
from gdexp.store.store import Store

_SCRIPT = """<script>
// Otherwise the UI opens an assistant's panel over the table, and a run's page in its GenAI view.
localStorage["mlflow.assistant.fab.autoOpenedOnFirstLoad_v1"] = true;
localStorage["mlflow.workflowType_v1"] = '"machine_learning"';

// The UI applies a link's view once. After Back or reload it asks the browser's storage for its
// columns and charts instead, so answer with the view for as long as the address names it.
{
  const getItem = Storage.prototype.getItem;
  Storage.prototype.getItem = function (name) {
    const link = /^#.experiments.(\\d+).*[?&]viewStateShareKey=(OWN_VIEW\\w+)/.exec(location.hash);
    if (!link || !String(name).includes("-ExperimentPage-")) return getItem.call(this, name);
    const request = new XMLHttpRequest();
    request.open("GET", "ajax-api/2.0/mlflow/experiments/get?experiment_id=" + link[1], false);
    request.send();
    const tags = JSON.parse(request.responseText).experiment?.tags ?? [];
    return tags.find(tag => tag.key === "VIEW_TAG" + link[2])?.value ?? getItem.call(this, name);
  };
}
</script>""".replace("OWN_VIEW", OWN_VIEW).replace("VIEW_TAG", VIEW_TAG)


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
            response.set_data(response.get_data().replace(b"<head>", b"<head>" + _SCRIPT.encode()))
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
