"""Verdicts and advice on seeded random problems, against an oracle that shares no code with gdexp.

    python -m tests.audit 5000       # seeds 0 to 4,999, on all cores
    python -m tests.audit --show 17  # one seed in detail

| Job | Files |
|---|---|
| Say what a case is, and run it through gdexp's public API | `cases`, `losses`, `plugins` |
| Draw one from a seed | `draw`, `combinations`, `tables`, `functions` |
| Work out J on a table, and its minimum | `row_losses`, `table_loss`, `table_optimum`, `solvers` |
| Say where a run has ended | `table_oracle`, `function_oracle`, `place` |
| Repeat a run with exact gradients | `replay` |
| Compare a result with the truth | `run`, `figures`, `statuses`, `twins`, `advice` |
| Do all that for one seed, and for many | `check`, `__main__` |

Every condition follows from docs/mathematics.md with room to spare, so a fault is a real one.
A run that lies between "surely right" and "surely wrong" passes.
"""
