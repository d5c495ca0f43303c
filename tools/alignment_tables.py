"""Prints the tables of docs/alignment-paper.md.

    python tools/alignment_tables.py scale|controls|depth|maps [RESULTS...]

`scale` defaults to the stored run of Figure 3, and `controls` to the published board. A panel member's score is its
mean against the other three, so the mean of the four is that of their 12 ordered pairs. Its interval comes from the
mean of their values on the same halves.
"""

import sys
from collections.abc import Iterator, Sequence
from itertools import permutations, product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from align_eval._intervals import margin_of_error
from align_eval._papers.alignment_figures import PAPER_BY_K_PROP, PAPER_GLOBAL
from align_eval._results import Record, ResultSet, grouped
from align_eval.core import Array
from align_eval.harness._score.estimates import over_model_pairs
from align_eval.registry import Registry

ROOT = Path(__file__).parent.parent
STORED = {"scale": [ROOT / "docs" / "figure-3"], "controls": [ROOT / "leaderboard" / "results"]}
MEMBERS = list(Registry.panel)
PRINTED = {**PAPER_BY_K_PROP, None: PAPER_GLOBAL}
"""By `k_prop`, which global RSA lacks."""


class Column(NamedTuple):
    metric: str
    centre: str
    models: Sequence[str] = MEMBERS
    layer: int | None = None
    """Without one, the records must be of a single layer."""


_CENTRES = ("none", "standardise")
COLUMNS = {
    "controls": [
        Column("rsa", centre, models)
        for centre, models in product(_CENTRES, (MEMBERS, ["bow:"], ["untrained:all-MiniLM-L6-v2"]))
    ],
    "depth": [Column("rsa", centre, layer=layer) for centre, layer in product(_CENTRES, (0, 4, 8))],
    "maps": [Column("procrustes", "none"), Column("linear_predictivity", "none")],
}


def scale_rows(records: Sequence[Record]) -> Iterator[str]:
    """The means over pairs of models at the points that the paper prints."""
    pairs = [r for r in records if r.metric == "rsa" or r.params.get("weights") == "knn"]
    values = {(_centre(r), r.params.get("k_prop"), r.model, r.reference): r.value for r in pairs}
    every = sorted({record.model for record in pairs})
    encoders = [model for model in every if "gpt2" not in model]
    for models, centre in product((encoders, every), ("none", "items", "standardise")):
        cells, gaps = [], []
        for k_prop, printed in PRINTED.items():
            found = over_model_pairs(
                {pair: values[centre, k_prop, *pair] for pair in permutations(models, 2)}
            )
            cells.append(f"{found.mean:z.2f} ({found.jackknife_se:.2f})")
            gaps.append(f"{found.mean - printed:+z.2f}")
        name = f"All {len(models)}" if models is every else f"{len(models)} encoders"
        yield f"| {name} | `{centre}` | {' | '.join(cells)} | {', '.join(gaps)} |"


def condition_rows(records: Sequence[Record], columns: Sequence[Column]) -> Iterator[str]:
    """A row for each task and condition. That of a counterfactual task holds the drop from the intact score."""
    means = (record for record in records if record.reference == "panel" and record.condition)
    for task, own in sorted(grouped(means, lambda record: record.task).items()):
        for condition in sorted({record.condition for record in own} - {"perturbed"}):
            cells = [(_drop if task.startswith("cf_") else _level)(own, condition, each) for each in columns]
            yield f"| {task}: {condition} | {' | '.join(cells)} |"


def _level(records: Sequence[Record], condition: str, column: Column) -> str:
    return _cell(_mean(records, condition, column))


def _drop(records: Sequence[Record], condition: str, column: Column) -> str:
    intact = _mean(records, condition, column)
    changed = column._replace(metric="cf_rsa") if column.metric == "rsa" else column
    start = f" from {intact[0]:.2f}" if column.models == MEMBERS and column.layer is None else ""
    return _cell(intact - _mean(records, "perturbed", changed)) + start


def _mean(records: Sequence[Record], condition: str, column: Column) -> Array:
    """Over the column's models: the value, and then its halves."""
    found = [
        r
        for r in records
        if (r.condition, r.metric, _centre(r)) == (condition, column.metric, column.centre)
        and r.model in column.models
        and column.layer in (None, r.layer)
    ]
    if sorted(record.model for record in found) != sorted(column.models):
        sys.exit(f"{records[0].task}, {condition}, needs one score of each model for {column}.")
    return np.mean([[record.value, *record.details.halves] for record in found], axis=0)


def _centre(record: Record) -> str:
    return record.provenance.settings["centre"]


def _cell(values: Array) -> str:
    return f"{values[0]:z.2f} ±{margin_of_error(values[1:]):.2f}"


def rows(table: str, *folders: str) -> list[str]:
    records = ResultSet.merged(folders or STORED[table]).records
    return list(scale_rows(records) if table == "scale" else condition_rows(records, COLUMNS[table]))


if __name__ == "__main__":
    if not (sys.argv[1:] and sys.argv[1] in (("scale", *COLUMNS) if sys.argv[2:] else STORED)):
        sys.exit(__doc__)
    print("\n".join(rows(*sys.argv[1:])))
