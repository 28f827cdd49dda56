"""The mathematics. It knows arrays and settings, and nothing of files, Hydra or MLflow."""
