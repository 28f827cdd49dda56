"""Carrying runs out: jobs, the worker process and launchers."""
