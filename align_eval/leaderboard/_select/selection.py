"""Picks, from all that a run records, the scores that stand for a model on a task."""

from collections.abc import Iterable, Sequence

from align_eval._records import Record, between_models, footing
from align_eval.leaderboard._select.merge import grouped

PANEL = "panel"
"""The `reference` of a mean over references."""


def is_head(record: Record) -> bool:
    """A main score, or what would be one but for a flag."""
    return record["main"] or "stands_for" in record


def in_grid(record: Record) -> bool:
    """One of the scores of `--layers grid`, which only the heat map shows."""
    return between_models(record) and record["params"].get("match", "depth") != "depth"


def runs(records: Iterable[Record]) -> list[list[Record]]:
    """The records of each model on each task and footing."""
    return list(
        grouped(
            records, lambda record: (record["task"], record["model"], footing(record).of_any_metric())
        ).values()
    )


def at_main_layers(records: Sequence[Record]) -> list[Record]:
    """Against data, `peak` and `static`; between models, the penultimate layer."""
    kept = [r for r in records if not between_models(r) and (r["layer"] in ("peak", "static") or is_head(r))]
    for run in runs(filter(between_models, records)):
        # `--metrics` can leave a run without the main score that would name the layer.
        layers = (
            {record["layer"] for record in run if is_head(record)}
            or {int(record["layer"]) - 1 for record in run if record.get("depth") == 1}
            or {record["layer"] for record in run if record.get("depth") is None}
        )
        kept += [record for record in run if record["layer"] in layers and "match" not in record["params"]]
    return kept


def without_panel_parts(records: Sequence[Record]) -> list[Record]:
    """Where there is a mean over references, it stands for them."""
    kept = [record for record in records if not between_models(record)]
    for run in runs(filter(between_models, records)):
        has_mean = any(record["reference"] == PANEL for record in run)
        alone = {record["reference"] for record in run if is_head(record)}
        kept += [record for record in run if not has_mean or record["reference"] in (PANEL, *alone)]
    return kept


def under(records: Sequence[Record], protocol: str) -> list[Record]:
    """The scores of a protocol. Between models it only chooses settings, so others with those settings join."""
    settings = {footing(r).settings for r in records if between_models(r) and r["protocol"] == protocol}
    return [
        record
        for record in records
        if record["protocol"] == protocol or (between_models(record) and footing(record).settings in settings)
    ]


def merit(alike: Sequence[Record]) -> tuple[bool, bool, int, bool, int]:
    """Which of a task's footings stands for it: full size, default options, the newest, then the most run."""
    found = footing(alike[0])
    plain = any(not record["provenance"].get("task_options") for record in alike)
    current = any(not footing(record).superseded for record in alike)
    return not found.limit, plain, found.version, current, len({record["model"] for record in alike})


def of_prevailing_data(records: Sequence[Record]) -> list[Record]:
    """The scores on one footing for each task and protocol; between models, for each task and setting."""
    scored = (record for record in records if record["value"] is not None)
    sets = grouped(scored, lambda record: (record["task"], footing(record).of_any_metric())).values()

    def choice(alike: Sequence[Record]) -> tuple[str, str]:
        found = footing(alike[0])
        return alike[0]["task"], found.settings if between_models(alike[0]) else found.protocol

    kept = []
    for rivals in grouped(sets, choice).values():
        chosen = max(rivals, key=merit)
        current = {record["metric"] for record in chosen if not footing(record).superseded}
        kept += [
            record for record in chosen if not (footing(record).superseded and record["metric"] in current)
        ]
    return kept
