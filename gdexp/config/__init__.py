"""From command-line overrides to distinct, validated runs."""
