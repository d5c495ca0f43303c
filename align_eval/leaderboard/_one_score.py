"""Narrows records down to one number for each model, for `correlate`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import Any

from align_eval._results import Record, ResultSet, grouped
from align_eval.core import Options, UsageError
from align_eval.core._protocol import DEFAULT_PROTOCOL
from align_eval.leaderboard._names import score_name, setting_names, task_label


@dataclass(frozen=True)
class Scores:
    description: str
    records: dict[str, list[Record]]
    """For each model, a record for each task."""
    left_out: dict[str, str]
    """The other models, with the reason."""

    @property
    def values(self) -> dict[str, float]:
        return {model: fmean(record.value or 0.0 for record in own) for model, own in self.records.items()}


def one_score(results: ResultSet, tasks: Sequence[str], wanted: Options, params: Options) -> Scores:
    """`wanted` maps fields of a record to their text, as `params` does its params. Tasks are averaged."""
    if not (fitting := results.comparable()):
        raise UsageError("These records hold no score.")
    named = {record.task for task in tasks for record in _having(fitting, "task", task, _task_names)}
    fitting = fitting.where(lambda record: not tasks or record.task in named)
    for name, text in (*wanted.items(), *params.items()):
        fitting = _having(fitting, name, text, partial(_spellings, name, text))
    records = _with_defaults(fitting.under(wanted.get("protocol", DEFAULT_PROTOCOL)) or fitting, results)

    choices = sorted({_name(record, "layer" in wanted) for record in records})
    if len(choices) > 1:
        raise UsageError(
            "Several scores fit. Choose one with --metric, --param, --condition, --layer or --reference:"
            + "".join(f"\n  {choice}" for choice in choices[:12])
        )
    by_task = grouped(records, lambda record: record.task)
    if not tasks and len(by_task) > 1:
        raise UsageError(f"Choose with --task from {', '.join(by_task)}. Several are averaged.")
    if lacking := sorted(named - by_task.keys()):
        raise UsageError(f"No model has {choices[0]} on {', '.join(lacking)}.")
    for of_task in by_task.values():
        if len({record.provenance.reference for record in of_task if not record.details.partial_panel}) > 1:
            raise UsageError("These scores are against different references. Leave some of the folders out.")
    labels = [task_label(of_task[0]) for of_task in by_task.values()]
    by_model = grouped(records, lambda record: record.model)
    models = dict.fromkeys(record.model for record in results if record.task in by_task)
    reasons = {model: _why_left_out(by_model.get(model, []), len(by_task)) for model in models}
    return Scores(
        f"{choices[0]}, {'mean over' if len(labels) > 1 else 'on'} {', '.join(labels)}",
        {model: by_model[model] for model, reason in reasons.items() if not reason},
        {model: reason for model, reason in reasons.items() if reason},
    )


def _task_names(record: Record) -> list[str]:
    return [record.task, *filter(None, [record.provenance.task_group])]


def _spellings(name: str, text: str, record: Record) -> list[str]:
    """The ways in which a user may type the record's value of a field or a param."""
    if name == "protocol" and record.between_models:
        return [text]
    value = getattr(record, name) if name in Record.model_fields else record.params.get(name)
    return [] if value is None else [str(value), *([f"{value:g}"] if isinstance(value, float) else [])]


def _having(results: ResultSet, kind: str, text: str, names: Callable[[Record], list[str]]) -> ResultSet:
    if not (fitting := results.where(lambda record: text in names(record))):
        raise UsageError.unknown(kind, text, {name for record in results for name in names(record)})
    return fitting


def _with_defaults(fitting: ResultSet, results: ResultSet) -> list[Record]:
    """What the user left open is settled by preferences, each of which applies if any record meets it."""
    at_main_layers, means = set(results.at_main_layers()), set(results.without_panel_parts())
    # The data itself can fix a param, as the number of categories fixes K. The score that is shown beside
    # the main one then reports that number among its details, without having it as a param.
    fixed_by_data = {
        (record.task, record.metric, name, value)
        for record in results
        if record.beside
        for name, value in record.details.own.items()
        if isinstance(value, int) and name not in record.params
    }

    def fixed_params(record: Record) -> list[str]:
        numbers = [(name, value) for name, value in record.params.items() if isinstance(value, int)]
        return [name for name, value in numbers if (record.task, record.metric, name, value) in fixed_by_data]

    preferences: list[Callable[[Record], Any]] = [
        lambda record: record.main,
        lambda record: record in means,
        lambda record: record in at_main_layers,
        lambda record: (record.stands_for or record.layer) == "peak",
        lambda record: record.condition is None,
        lambda record: not record.params,
        lambda record: record.params.get("beta", 1) == 1,
        fixed_params,
    ]
    for prefer in preferences:
        fitting = fitting.where(prefer) or fitting
    # Such a param differs from task to task. It is named after the reference, so that the tasks can be averaged.
    return [r.changed(params=r.params | dict.fromkeys(fixed_params(r), r.reference)) for r in fitting]


def _name(record: Record, layer_is_named: bool) -> str:
    if record.between_models:
        layer, setting = "the main layer", f"against {record.reference}"
    else:
        layer, setting = f"layer {record.stands_for or record.layer}", f"protocol {record.protocol}"
    if layer_is_named:
        layer = f"layer {record.layer}"
    return ", ".join([f"{score_name(record)} at {layer}", setting, *setting_names(record)])


def _why_left_out(records: Sequence[Record], tasks: int) -> str:
    if len({record.task for record in records}) < tasks:
        return "it has no such score on every task" if tasks > 1 else "it has no such score"
    if len(records) > tasks:
        return "it has several such scores that differ"
    if any(record.is_control for record in records):
        return "it is a control"
    if any(record.details.partial_panel for record in records):
        return "its mean is over part of the panel"
    return next((record.flag for record in records if record.flag), "")
