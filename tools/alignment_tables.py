"""Prints the tables of docs/alignment-paper.md that set the panel beside the controls.

    python tools/alignment_tables.py [RESULTS...]

The default is the published board. A panel member's score is its mean against the other three, so the mean of the four
is that of their 12 ordered pairs. Its interval comes from the mean of their values on the same halves.
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from align_eval._intervals import margin_of_error
from align_eval._records import Record
from align_eval.core import Array
from align_eval.harness._plan.models import PANEL
from align_eval.leaderboard._select.merge import merge

COLUMNS = [
    (centre, models)
    for centre in ("none", "standardise")
    for models in ([entry.spec for entry in PANEL], ["bow:"], ["untrained:all-MiniLM-L6-v2"])
]
Scores = dict[tuple[str, str, str, str, str], Array]
"""By task, condition, metric, centring and model: the value, and then its halves."""


def scores(records: Sequence[Record]) -> Scores:
    return {
        (r["task"], r["condition"], r["metric"], r["provenance"]["settings"]["centre"], r["model"]): np.array(
            [r["value"], *r["details"]["halves"]], float
        )
        for r in records
        if r["reference"] == "panel" and r["condition"] and r["metric"] in ("rsa", "cf_rsa")
    }


def row(found: Scores, task: str, condition: str) -> str:
    """RSA; or for a counterfactual task, the drop from intact RSA to CF-RSA."""
    cells = []
    for centre, models in COLUMNS:
        rsa = np.mean([found[task, condition, "rsa", centre, model] for model in models], axis=0)
        if task.startswith("cf_"):
            drop = rsa - np.mean([found[task, "perturbed", "cf_rsa", centre, m] for m in models], axis=0)
            cells.append(_cell(drop) + f" from {rsa[0]:.2f}" * bool(models[1:]))
        else:
            cells.append(_cell(rsa))
    return " | ".join(cells)


def _cell(values: Array) -> str:
    return f"{values[0]:z.2f} ±{margin_of_error(values[1:]):.2f}"


def rows(folders: Sequence[str | Path]) -> dict[tuple[str, str], str]:
    found = scores(merge(folders))
    return {at: row(found, *at) for at in sorted({key[:2] for key in found}) if at[1] != "perturbed"}


if __name__ == "__main__":
    board = Path(__file__).parent.parent / "leaderboard" / "results"
    for (task, condition), cells in rows(sys.argv[1:] or [board]).items():
        print(f"| {task}: {condition} | {cells} |")
