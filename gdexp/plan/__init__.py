"""From command-line overrides to distinct, validated runs. Only this package imports Hydra."""
