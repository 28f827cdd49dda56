"""From a run to its status and reason, and from runs to a ranking."""
