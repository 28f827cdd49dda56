"""The typed schema of every config key: frozen dataclasses that are cheap to import."""
