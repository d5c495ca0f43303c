"""Records as a data frame, from which the figures select."""

import re
from collections.abc import Iterable, Sequence

import pandas as pd

from align_eval._results import Record, ResultSet, grouped
from align_eval.leaderboard._figures.charts import Frame
from align_eval.leaderboard._names import score_name, setting_names, task_label

_FIELDS = ("protocol", "task", "model", "reference", "against", "metric", "layer", "main", "details")
_NUMBERS = ("y", "low", "high", "chance", "ceiling", "depth", "beta", "k", "scale", "parameters", "step")
_STEP = re.compile(r"(?i)(.*?(?:step|checkpoint|ckpt|epoch|iter(?:ation)?|[@/](?=\d+/?$)))[-_=]?(\d+)")

Checkpoints = dict[str, tuple[str, int]]


def checkpoints(models: Iterable[str]) -> Checkpoints:
    """The run and step of each model that is one of several checkpoints, in that order."""
    named = sorted((found[1], int(found[2]), model) for model in models if (found := _STEP.match(model)))
    runs = [some for some in grouped(named, lambda each: each[0]).values() if some[0][1] != some[-1][1]]
    return {model: (run, step) for some in runs for run, step, model in some}


def frame_of(records: Sequence[Record]) -> Frame:
    """The scores that can be drawn together. `y` is the value, and `label` names the task with its marks."""
    records = [record for record in ResultSet(records).comparable() if not record.disputed_in]
    headline = set(ResultSet(records).at_main_layers())
    steps = checkpoints({record.model for record in records})
    frame = pd.DataFrame([_row(record, steps) | {"headline": record in headline} for record in records])
    return frame.astype(dict.fromkeys(_NUMBERS, float)) if records else frame


def _row(record: Record, steps: Checkpoints) -> dict[str, object]:
    provenance, params = record.provenance, dict(record.params)
    params.pop("match", None)
    run, step = steps.get(record.model, ("", None))
    return {field: getattr(record, field) for field in _FIELDS} | {
        "label": task_label(record),
        "score": score_name(record, params),
        "setting": ", ".join(setting_names(record)),
        "authorship": provenance.authorship,
        "condition": record.condition or "",
        "y": record.value,
        "low": record.ci_low,
        "high": record.ci_high,
        "chance": record.chance,
        "ceiling": record.details.noise_ceiling,
        "depth": record.depth,
        "reference_layer": str(record.reference_layer),
        "is_head": record.is_headline,
        "in_grid": record.in_grid,
        "plain": not params,
        "variant": params.get("partition") or params.get("weights"),
        "beta": params.get("beta"),
        "k": record.details.own.get("k"),
        "scale": params.get("k_prop") or params.get("tau"),
        "parameters": provenance.model.reported("parameters"),
        "run": run,
        "step": step,
        "control": record.is_control,
        "series": record.model + " (control)" * record.is_control,
        "flagged": bool(record.flag),
    }


def detail(frame: Frame, name: str) -> Frame:
    return frame.details.map(lambda details: getattr(details, name, None))


def stacked(frames: Sequence[Frame]) -> Frame:
    return pd.concat(frames, ignore_index=True)
