"""Picks, from all that a run records, the scores that stand for a model on a task."""

from collections.abc import Sequence

from align_eval._records import Record
from align_eval.leaderboard._select.merge import data_of, grouped


def _of_one_run(records: Sequence[Record]) -> list[list[Record]]:
    return list(grouped(records, lambda record: (record["task"], record["model"], data_of(record))).values())


def at_main_layers(records: Sequence[Record]) -> list[Record]:
    """`peak` and `static` on a concept task; the penultimate layer on a sentence task."""
    kept = []
    for run in _of_one_run(records):
        if run[0]["reference"] == "human":
            kept += [record for record in run if record["layer"] in ("peak", "static")]
            continue
        # `--metrics` or a flag can leave a run without the main score that would name the layer.
        layers = (
            {record["layer"] for record in run if record["main"]}
            or {record["layer"] - 1 for record in run if record.get("depth") == 1}
            or {record["layer"] for record in run if record.get("depth") is None}
        )
        kept += [record for record in run if record["layer"] in layers and "match" not in record["params"]]
    return kept


def without_panel_parts(records: Sequence[Record]) -> list[Record]:
    """Where there is a mean over references, it stands for them."""
    kept = []
    for run in _of_one_run(records):
        means = [record for record in run if record["reference"] == "panel"]
        alone = {record["reference"] for record in run if record["main"]}
        kept += [record for record in run if not means or record["reference"] in ("panel", *alone)]
    return kept


def of_prevailing_data(records: Sequence[Record]) -> list[Record]:
    """The scores on one version of each task's data: full size, then default options, then the most run."""

    def merit(some: Sequence[Record]) -> tuple[bool, bool, int]:
        plain = any(not record["provenance"].get("task_options") for record in some)
        return not data_of(some[0])[2], plain, len({record["model"] for record in some})

    scored = (record for record in records if record["value"] is not None)
    alike = grouped(scored, lambda record: (record["task"], record["protocol"]))
    return [record for some in alike.values() for record in max(grouped(some, data_of).values(), key=merit)]
