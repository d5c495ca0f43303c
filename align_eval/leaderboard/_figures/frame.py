"""Turns records into the data frame that every figure gets. docs/plugins.md describes its columns."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import pandas as pd

from align_eval._results import Record, ResultSet, grouped
from align_eval.core import Frame
from align_eval.leaderboard import _names

_FIELDS = ("protocol", "task", "model", "reference", "against", "metric", "layer", "main", "chance", "depth")
_NUMBERS = ("y", "low", "high", "chance", "ceiling", "depth", "parameters", "step")
_STEP = re.compile(r"(?i)(.*?(?:step|checkpoint|ckpt|epoch|iter(?:ation)?|[@/](?=\d+/?$)))[-_=]?(\d+)")


class TrainingStep(NamedTuple):
    run: str
    step: int
    model: str


def checkpoints(models: Iterable[str]) -> dict[str, TrainingStep]:
    """The models whose names show them to be among several checkpoints of a training run, by run and step."""
    steps = sorted(
        TrainingStep(match[1], int(match[2]), model) for model in models if (match := _STEP.match(model))
    )
    runs = [run for run in grouped(steps, lambda step: step.run).values() if run[0].step != run[-1].step]
    return {step.model: step for run in runs for step in run}


def series_name(model: str, *, control: bool) -> str:
    return f"{model} (control)" if control else model


def frame_of(records: Sequence[Record]) -> Frame:
    """A row for each of the records that can be drawn together."""
    records = [record for record in ResultSet(records).comparable() if not record.disputed_in]
    at_main_layer = set(ResultSet(records).at_main_layers())
    steps = checkpoints({record.model for record in records})
    frame = pd.DataFrame(
        [
            _row(record, steps.get(record.model)) | {"at_main_layer": record in at_main_layer}
            for record in records
        ]
    )
    return frame.astype(dict.fromkeys(_NUMBERS, float)) if records else frame


def _row(record: Record, checkpoint: TrainingStep | None) -> dict[str, object]:
    provenance, details = record.provenance, record.details
    params = {name: value for name, value in record.params.items() if name != "match"}
    return {field: getattr(record, field) for field in _FIELDS} | {
        "y": record.value,
        "low": record.ci_low,
        "high": record.ci_high,
        "ceiling": details.noise_ceiling,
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
        "run": checkpoint.run if checkpoint else "",
        "step": checkpoint.step if checkpoint else None,
    }
