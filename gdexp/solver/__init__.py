"""One run from its settings to its outcome: it tunes, descends, and asks for the verdict."""
