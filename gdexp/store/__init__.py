"""Where results are kept. Only this package imports MLflow."""
