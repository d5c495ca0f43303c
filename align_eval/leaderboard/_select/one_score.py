"""Narrows records down to one number for each model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean

from align_eval._records import Record, between_models
from align_eval.core import DEFAULT_PROTOCOL, Options, UsageError
from align_eval.leaderboard._names import score_name, setting_names, task_label
from align_eval.leaderboard._select.merge import grouped, is_control
from align_eval.leaderboard._select.selection import (
    at_main_layers,
    of_prevailing_data,
    under,
    without_panel_parts,
)


@dataclass(frozen=True)
class Scores:
    description: str
    records: dict[str, list[Record]]
    """For each model, a record for each task."""
    left_out: dict[str, str]
    """The other models, with the reason."""

    @property
    def values(self) -> dict[str, float]:
        return {
            model: fmean(each["value"] or 0.0 for each in records) for model, records in self.records.items()
        }


def one_score(everything: Sequence[Record], tasks: Sequence[str], wanted: Options, params: Options) -> Scores:
    """`wanted` maps fields of a record to their text, as `params` does its params. Tasks are averaged."""
    if not (records := of_prevailing_data(everything)):
        raise UsageError("These records hold no score.")
    if tasks:
        named = {record["task"] for task in tasks for record in _having(records, "task", task, _task_names)}
        records = [record for record in records if record["task"] in named]
    for name, text in (*wanted.items(), *params.items()):
        records = _having(records, name, text, partial(_spellings, name, text))
    records = _with_defaults(under(records, wanted.get("protocol", DEFAULT_PROTOCOL)) or records, everything)

    choices = sorted({_name(record, "layer" in wanted) for record in records})
    if len(choices) > 1:
        raise UsageError(
            "Several scores fit. Choose one with --metric, --param, --condition, --layer or --reference:"
            + "".join(f"\n  {choice}" for choice in choices[:12])
        )
    by_task = grouped(records, lambda record: record["task"])
    if not tasks and len(by_task) > 1:
        raise UsageError(f"Choose with --task from {', '.join(by_task)}. Several are averaged.")
    if tasks and (lacking := sorted(named - by_task.keys())):
        raise UsageError(f"No model has {choices[0]} on {', '.join(lacking)}.")
    if any(
        len({r["provenance"].get("reference") for r in some if _is_whole(r)}) > 1 for some in by_task.values()
    ):
        raise UsageError("These scores are against different references. Leave some of the folders out.")
    labels = [task_label(some[0]) for some in by_task.values()]
    by_model = grouped(records, lambda record: record["model"])
    models = dict.fromkeys(record["model"] for record in everything if record["task"] in by_task)
    reasons = {model: _obstacle(by_model.get(model, []), len(by_task)) for model in models}
    return Scores(
        f"{choices[0]}, {'mean over' if labels[1:] else 'on'} {', '.join(labels)}",
        {model: by_model[model] for model, reason in reasons.items() if not reason},
        {model: reason for model, reason in reasons.items() if reason},
    )


def _task_names(record: Record) -> list[str]:
    return [record["task"], *filter(None, [record["provenance"].get("task_group")])]


def _spellings(name: str, text: str, record: Record) -> list[str]:
    value = record.get(name, record["params"].get(name))
    if name == "protocol" and between_models(record):
        return [text]
    return [] if value is None else [str(value), *([f"{value:g}"] if isinstance(value, float) else [])]


def _having(records: Sequence[Record], kind: str, text: str, names: Callable[..., list[str]]) -> list[Record]:
    if not (found := [record for record in records if text in names(record)]):
        raise UsageError.unknown(kind, text, {name for record in records for name in names(record)})
    return found


def _with_defaults(records: list[Record], everything: Sequence[Record]) -> list[Record]:
    """What the user left open is settled by preferences, each of which applies if any record meets it."""
    headline = set(map(id, at_main_layers(everything)))
    means = set(map(id, without_panel_parts(everything)))
    # A setting can be the data's own, as K is: a score beside it reports that value without being given it.
    own = {
        (record["task"], record["metric"], name, value)
        for record in everything
        if "beside" in record
        for name, value in record["details"].items()
        if isinstance(value, int) and name not in record["params"]
    }

    def from_the_data(record: Record) -> list[str]:
        numbers = [(name, value) for name, value in record["params"].items() if isinstance(value, int)]
        return [name for name, value in numbers if (record["task"], record["metric"], name, value) in own]

    preferences: list[Callable[[Record], object]] = [
        lambda record: record["main"],
        lambda record: id(record) in means,
        lambda record: id(record) in headline,
        lambda record: record.get("stands_for", record["layer"]) == "peak",
        lambda record: record["condition"] is None,
        lambda record: not record["params"],
        lambda record: record["params"].get("beta", 1) == 1,
        from_the_data,
    ]
    for prefer in preferences:
        records = list(filter(prefer, records)) or records
    # Such a setting differs between tasks, and is one score for all that.
    return [{**r, "params": r["params"] | dict.fromkeys(from_the_data(r), r["reference"])} for r in records]


def _name(record: Record, layer_is_named: bool) -> str:
    if between_models(record):
        layer, setting = "the main layer", f"against {record['reference']}"
    else:
        layer, setting = (
            f"layer {record.get('stands_for', record['layer'])}",
            f"protocol {record['protocol']}",
        )
    layer = f"layer {record['layer']}" if layer_is_named else layer
    return ", ".join([f"{score_name(record)} at {layer}", setting, *setting_names(record)])


def _is_whole(record: Record) -> bool:
    return not record["details"].get("partial_panel")


def _obstacle(records: Sequence[Record], tasks: int) -> str:
    if len({record["task"] for record in records}) < tasks:
        return "it has no such score" + " on every task" * (tasks > 1)
    if len(records) > tasks:
        return "it has several such scores that differ"
    if any(map(is_control, records)):
        return "it is a control"
    if not all(map(_is_whole, records)):
        return "its mean is over part of the panel"
    return next((record["details"]["flag"] for record in records if "flag" in record["details"]), "")
