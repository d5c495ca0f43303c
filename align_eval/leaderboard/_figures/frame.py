"""Turns records into the data frame that every figure gets. docs/plugins.md describes its columns."""

from collections.abc import Iterable, Sequence

import pandas as pd

from align_eval._results import Record, ResultSet, grouped
from align_eval.core import Frame
from align_eval.leaderboard import _names

_FIELDS = ("protocol", "task", "model", "reference", "against", "metric", "layer", "main", "chance", "depth")
_NUMBERS = ("y", "low", "high", "chance", "ceiling", "depth", "parameters", "step")


def checkpoints(records: Iterable[Record]) -> list[str]:
    """The models that are among several checkpoints of a training run, in the order of run and step."""
    steps = sorted({(r.run, r.step, r.model) for r in records if r.step is not None})
    runs = grouped(steps, lambda checkpoint: checkpoint[0]).values()
    return [model for run in runs if run[0][1] != run[-1][1] for _, _, model in run]


def series_name(model: str, *, control: bool) -> str:
    return f"{model} (control)" if control else model


def frame_of(records: Sequence[Record]) -> Frame:
    """A row for each of the records that can be drawn together."""
    records = [record for record in ResultSet(records).comparable() if not record.disputed_in]
    at_main_layer = set(ResultSet(records).at_main_layers())
    in_a_run = set(checkpoints(records))
    frame = pd.DataFrame(
        [
            _row(record, record.model in in_a_run) | {"at_main_layer": record in at_main_layer}
            for record in records
        ]
    )
    return frame.astype(dict.fromkeys(_NUMBERS, float)) if records else frame


def _row(record: Record, in_a_run: bool) -> dict[str, object]:
    provenance, details = record.provenance, record.details
    params = {name: value for name, value in record.params.items() if name != "match"}
    return {field: getattr(record, field) for field in _FIELDS} | {
        "y": record.value,
        "low": record.ci_low,
        "high": record.ci_high,
        "ceiling": details.noise_ceiling,
        "beyond": details.beyond,
        "seed_values": details.seed_values,
        "own_details": details.own,
        "flagged": bool(record.flag),
        "params": params,
        "condition": record.condition or "",
        "score": _names.score_name(record, params),
        "variant": " ".join(_names.variant_names(record, params)),
        "settings": _names.settings_of(record),
        "settings_label": ", ".join(_names.setting_names(record)),
        "headline": record.is_headline,
        "peak_layer": details.layer,
        "reference_layer": str(record.reference_layer),
        "in_grid": record.in_grid,
        "label": _names.task_label(record),
        "task_notes": ", ".join(_names.task_notes(record)),
        "task_options": provenance.task_options,
        "authorship": provenance.authorship,
        "series": series_name(record.model, control=record.is_control),
        "control": record.is_control,
        "parameters": provenance.model.reported("parameters"),
        "run": record.run if in_a_run else "",
        "step": record.step if in_a_run else None,
    }
