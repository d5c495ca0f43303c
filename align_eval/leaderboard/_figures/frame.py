"""Records as a data frame, from which the figures select."""

from collections.abc import Sequence

import pandas as pd

from align_eval._records import Record
from align_eval.leaderboard._figures.charts import Frame
from align_eval.leaderboard._select.merge import is_control, task_label
from align_eval.leaderboard._select.selection import at_main_layers, of_prevailing_data

_FIELDS = ("protocol", "task", "model", "reference", "metric", "layer", "main", "details")
_NUMBERS = ("y", "low", "high", "chance", "depth", "beta", "k", "scale", "parameters")


def frame_of(records: Sequence[Record]) -> Frame:
    """The scores that can be drawn together. `y` is the value, and `label` names the task with its marks."""
    records = [record for record in of_prevailing_data(records) if "conflict" not in record]
    headline = set(map(id, at_main_layers(records)))
    frame = pd.DataFrame([_row(record) | {"headline": id(record) in headline} for record in records])
    return frame.astype(dict.fromkeys(_NUMBERS, float)) if records else frame


def _row(record: Record) -> dict[str, object]:
    provenance, params = record["provenance"], record["params"]
    return {field: record[field] for field in _FIELDS} | {
        "label": task_label(record),
        "authorship": provenance.get("authorship"),
        "condition": record["condition"] or "",
        "y": record["value"],
        "low": record["ci_low"],
        "high": record["ci_high"],
        "chance": record["chance"],
        "depth": record.get("depth"),
        "plain": not params.keys() - {"match"},
        "variant": params.get("partition") or params.get("weights"),
        "beta": params.get("beta"),
        "k": record["details"].get("k"),
        "scale": params.get("k_prop") or params.get("tau"),
        "parameters": provenance["model"].get("parameters"),
        "control": is_control(record),
        "series": record["model"] + " (control)" * is_control(record),
        "flagged": "flag" in record["details"],
    }


def detail(frame: Frame, name: str) -> Frame:
    return frame.details.map(lambda details: details.get(name))


def stacked(frames: Sequence[Frame]) -> Frame:
    return pd.concat(frames, ignore_index=True)
