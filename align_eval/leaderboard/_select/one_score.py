"""Narrows records down to one number for each model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean

from align_eval._records import Record
from align_eval.core import Options, UsageError
from align_eval.leaderboard._render.terminal import score_name
from align_eval.leaderboard._select.merge import ANY_PROTOCOL, grouped, is_control, task_label
from align_eval.leaderboard._select.selection import at_main_layers, of_prevailing_data, without_panel_parts


@dataclass(frozen=True)
class Scores:
    description: str
    records: dict[str, list[Record]]
    """For each model, a record for each task."""
    left_out: dict[str, str]
    """The other models, with the reason."""

    @property
    def values(self) -> dict[str, float]:
        return {model: fmean(each["value"] for each in records) for model, records in self.records.items()}


def one_score(everything: Sequence[Record], tasks: Sequence[str], wanted: Options, params: Options) -> Scores:
    """`wanted` maps fields of a record to their text, as `params` does its params. Tasks are averaged."""
    if not (records := of_prevailing_data(everything)):
        raise UsageError("These records hold no score.")
    if tasks:
        named = {record["task"] for task in tasks for record in _having(records, "task", task, _task_names)}
        records = [record for record in records if record["task"] in named]
    for name, text in (*wanted.items(), *params.items()):
        records = _having(records, name, text, partial(_spellings, name, text))
    records = _with_defaults(records, everything)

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
    if value == ANY_PROTOCOL:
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
    human_k = {
        (r["task"], r["details"].get("k")) for r in everything if r["params"].get("partition") == "human"
    }
    preferences: list[Callable[[Record], bool]] = [
        lambda record: record["protocol"] == "fair",
        lambda record: record["main"],
        lambda record: id(record) in means,
        lambda record: id(record) in headline,
        lambda record: record["layer"] == "peak",
        lambda record: record["condition"] is None,
        lambda record: not record["params"],
        lambda record: record["params"].get("beta", 1) == 1,
        lambda record: (record["task"], record["params"].get("k", 0)) in human_k,
    ]
    for prefer in preferences:
        records = list(filter(prefer, records)) or records
    at_human_k = all((r["task"], r["params"].get("k", 0)) in human_k for r in records)
    # The human K differs between tasks, and is one score for all that.
    return [r | {"params": r["params"] | {"k": "human"}} if at_human_k else r for r in records]


def _name(record: Record, layer_is_named: bool) -> str:
    human = record["reference"] == "human"
    layer = f"layer {record['layer']}" if human or layer_is_named else "the main layer"
    setting = f"protocol {record['protocol']}" if human else f"against {record['reference']}"
    return f"{score_name(record)} at {layer}, {setting}"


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
