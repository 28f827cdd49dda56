"""The least that any tool on MLflow can do."""

import mlflow

with mlflow.start_run():
    pass
