"""The one writer of records. It is told all that is known of a score, and no record is changed afterwards."""

import math
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from align_eval._results.record import (
    PANEL,
    SCHEMA,
    Health,
    MeanOverPairs,
    Record,
    adjusted_for_chance,
    own_details,
)
from align_eval._storage import digest
from align_eval.core import DEFAULT_PROTOCOL, Ceiling, Layer, Main, Options, Suite, Traits
from align_eval.harness._cache import versions
from align_eval.harness._jobs import Failure
from align_eval.harness._plan.models import PlannedModel
from align_eval.harness._plan.plan import Plan
from align_eval.harness._plan.tasks import PlannedTask
from align_eval.harness._score.estimates import Estimate

_SECRET = re.compile(r"(^|[_=-])(token|key|secret|password)$", re.IGNORECASE)


@dataclass(frozen=True)
class PendingRecord:
    """An estimate, with all else that its record will say."""

    estimate: Estimate
    layer: Layer | str
    _: KW_ONLY
    main: Main | None = None
    """The task's main score that this is, if any."""
    ranked: bool = True
    """False for a main score's failure against one reference, where only the mean over several counts."""
    from_vectors: bool = True
    """Whether a metric ran on the layer's vectors. Only then does the record have a depth."""
    depth: float | None = None

    # Where the reference is a model, or a mean over several.
    references: Sequence[PlannedModel] = ()
    reference_layer: Layer | None = None
    match_params: Options = field(default_factory=dict)
    all_pairs: MeanOverPairs | None = None

    # The state of the vectors, which `with_health` fills in.
    health: Health | None = None
    degenerate: str = ""
    lacking: str = ""
    dropped: Sequence[Options] = ()
    """Per-item results for the items that a model has no vector for."""

    @property
    def params(self) -> Options:
        return {**(self.main or self.estimate).params, **self.match_params}

    @property
    def is_main(self) -> bool:
        """Whether the score is ranked and gated."""
        return bool(self.main) and self.ranked and not self.estimate.flag


def failure_records(
    planned: PlannedTask,
    model: PlannedModel,
    failure: Failure,
    references: Sequence[PlannedModel] = (),
    *,
    ranked: bool = True,
) -> list[PendingRecord]:
    """A failure is recorded under each main score that was asked for, or else under the first metric."""
    mains = [main for main in planned.task.main if main.metric in planned.traits]
    return [
        record_without_value(planned, model, main, failure, references, ranked=ranked)
        for main in mains or [Main(planned.metrics[0].name)]
    ]


def record_without_value(
    planned: PlannedTask,
    model: PlannedModel,
    main: Main,
    why: Failure | str,
    references: Sequence[PlannedModel] = (),
    *,
    ranked: bool = True,
) -> PendingRecord:
    """The record of a score that failed, or that the model cannot have for the reason given."""
    reason, failed = (why.reason, True) if isinstance(why, Failure) else (why, False)
    return PendingRecord(
        Estimate(None, metric=main.metric, condition=main.condition, reason=reason, failed=failed),
        planned.layer_choice(main).nominal_layer(model),
        main=main if main in planned.task.main else None,
        ranked=ranked,
        from_vectors=False,
        references=references,
    )


class Recorder:
    def __init__(self, plan: Plan, arguments: Sequence[str] | None = None) -> None:
        self._plan = plan
        self._command = arguments and shlex.join(["align-eval", *map(_without_secret, arguments)])

    def records(
        self, planned: PlannedTask, model: PlannedModel, pending: Sequence[PendingRecord]
    ) -> list[Record]:
        """The records of one model on one task."""
        against = {tuple(record.references) for record in pending}
        provenance = {references: self.provenance(planned, model, references) for references in against}
        return Record.read_all(
            self.fields(planned, model, record, provenance[tuple(record.references)]) for record in pending
        )

    def provenance(
        self, planned: PlannedTask, model: PlannedModel, references: Sequence[PlannedModel] = ()
    ) -> Options:
        """What all the model's scores on the task, against these references, were made from."""
        task, options = planned.task, self._plan.options
        about = model.identity.about if model.identity else {}
        provenance: dict[str, Any] = {
            "data_hash": planned.data_hash,
            "task_spec": task.name + planned.path,
            "task_version": task.version,
            "task_group": task.group,
            "task_options": _public(planned.options),
            "settings": planned.settings,
            "main_scores": len(task.main),
            "citation": task.citation,
            "licence": task.licence,
            "authorship": task.authorship,
            "model": {"spec": model.entry.spec, "options": _public(model.options), **model.marks, **about},
            "seed": options.seed,
            "resamples": self._plan.resamples(planned),
            "limit": options.limit,
            "versions": versions(),
            "command": self._command,
        }
        if references:
            for key, mark in (("reference", "fingerprint"), ("reference_contents", "contents")):
                marks = sorted(reference.marks.get(mark, "") for reference in references)
                provenance[key] = digest(marks)[:32] if len(marks) > 1 else marks[0]
            provenance["panel"] = self._plan.panel
            if self._plan.options.reference:
                provenance["reference_models"] = [
                    {"name": each.name, "spec": each.entry.spec, "options": _public(each.options)}
                    for each in references
                ]
        return plain(provenance)

    def fields(
        self, planned: PlannedTask, model: PlannedModel, record: PendingRecord, provenance: Options
    ) -> dict[str, Any]:
        """One record, in the form of the result files."""
        estimate, references = record.estimate, record.references
        metric = self._plan.registry.metrics.get(estimate.metric)
        traits = Traits.of(metric) if metric else Traits(better=None)
        between_models = bool(references) or planned.between_models
        if references:
            reference = references[0].name if len(references) == 1 else PANEL
        else:
            reference = planned.reference or self._plan.reference_name
        fields: dict[str, Any] = {
            "schema": SCHEMA,
            "protocol": planned.protocol.value,
            "task": planned.name,
            "model": model.name,
            "reference": reference,
            "against": "model" if between_models else "data",
            "metric": estimate.metric,
            "params": record.params,
            "condition": estimate.condition,
            "layer": record.layer,
            "value": estimate.value,
            **dict(zip(("ci_low", "ci_high"), estimate.interval, strict=True)),
            "chance": estimate.chance,
            "better": traits.better,
            "perfect": traits.best,
            "n": estimate.n or 0,
            "main": record.is_main,
            "status": "error" if estimate.failed else "not_applicable" if estimate.value is None else "ok",
            "details": self._details(planned, model, record, traits),
        }
        if model.entry.step is not None:
            fields |= {"run": model.entry.run, "step": model.entry.step}
        if record.from_vectors:
            fields["depth"] = record.depth
        if record.from_vectors and between_models:
            fields["reference_layer"] = record.reference_layer
        if estimate.value is None:
            fields["reason"] = _without_private(estimate.reason)
        if estimate.beside:
            fields["beside"] = estimate.beside
        if record.health:
            fields["health"] = record.health.to_dict()
        if planned.data and (estimate.samples or record.dropped):
            described = [planned.data.describe(estimate.condition, sample) for sample in estimate.samples]
            fields["samples"] = [*described, *record.dropped]
        for_legends: dict[str, Any] = {}
        if record.main:
            fields["stands_for"] = planned.layer_choice(record.main).role
            suites = self._plan.registry.suites.values()
            for_legends["suites"] = [_suite_entry(s) for s in suites if planned.task.name in s.tasks]
            for_legends["task_description"] = planned.task.description
        if metric and (record.main or estimate.beside):
            for_legends["metric_description"] = (metric.__doc__ or "").strip().partition("\n")[0]
        return plain(fields) | {"provenance": {**provenance, **for_legends}}

    def _details(
        self, planned: PlannedTask, model: PlannedModel, record: PendingRecord, traits: Traits
    ) -> dict[str, Any]:
        estimate, data = record.estimate, planned.data
        value, chance, high = estimate.value, estimate.chance, estimate.interval[1]
        is_named = any(estimate.is_named_by(main) for main in planned.task.main)
        # `compare` can hold another layer, average some references, or gate a metric that the user chose.
        may_be_gated = is_named or (self._plan.options.metrics and traits.better)
        is_below_chance = planned.path and high is not None and chance is not None and high < chance
        if_any = {
            "covered": estimate.covered,
            "flag": estimate.flag,
            "failed_draw": estimate.failed_draw,
            "below_chance": is_below_chance and traits.if_below_chance,
            "truncated": planned.truncated.get(model),
            "halves": may_be_gated and estimate.halves,
            "degenerate": record.degenerate,
            "lacking": record.lacking,
            "all_pairs": record.all_pairs and record.all_pairs.to_dict(),
        }
        details = own_details({**(data.notes if record.main and data else {}), **estimate.details})
        details |= {name: fact for name, fact in if_any.items() if fact}
        if not estimate.failed:
            details["coverage"] = estimate.coverage
        if estimate.adjust and value is not None and chance is not None and chance != traits.best:
            details["chance_adjusted"] = adjusted_for_chance(value, chance, traits.best)
        if peak := estimate.peak:
            details["layer"] = peak.layer
            if peak.cross_fitted:
                details["cross_fitted"] = True
            if peak.held_out is not None:
                details |= {"held_out": peak.held_out, "selection_bias": peak.selection_bias}
        if estimate.drop:
            details |= {"drop": estimate.drop.value, "drop_ci": estimate.drop.interval}
        if record.from_vectors and len(record.references) > 1:
            details["references"] = [reference.name for reference in record.references]
            details["partial_panel"] = len(record.references) < len(self._plan.references)
        # A ceiling is that of a metric's plain or main form, and of those that are shown beside it.
        if data and estimate.has_ceiling and (not estimate.params or estimate.beside or is_named):
            channel = estimate.params.get("channel")
            name = estimate.metric if channel is None else f"{estimate.metric}/{channel}"
            for part in data.parts():
                if part.condition == estimate.condition and (ceiling := part.ceilings.get(name)):
                    details |= _against_ceiling(value, chance or 0.0, ceiling, traits)
        return details


def _against_ceiling(value: float | None, chance: float, ceiling: Ceiling, traits: Traits) -> dict[str, Any]:
    """The share of the way from chance to the ceiling. A ceiling that is no better than chance gives none."""
    details: dict[str, Any] = {"noise_ceiling": ceiling.value, "noise_ceiling_kind": ceiling.kind}
    if value is not None and (ceiling.value - chance) * (traits.best - chance) > 0:
        share = adjusted_for_chance(value, chance, ceiling.value)
        details |= {"ceiling_share": share, "above_ceiling": True} if share > 1 else {"ceiling_share": share}
    return details


def _suite_entry(suite: Suite) -> Options:
    return {
        "name": suite.name,
        "version": suite.version,
        "description": suite.description,
        "protocol": DEFAULT_PROTOCOL.value,
        "domains": {domain: dict(tasks) for domain, tasks in suite.domains.items()},
        "weights": {domain: suite.weights.get(domain, 1.0) for domain in suite.domains},
        "one_layer": suite.one_layer,
    }


def plain(value: Any) -> Any:
    """The value in the types of strict JSON."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, str | int | None) else str(value)


def _public(options: Options) -> Options:
    return {name: "***" if _SECRET.search(name) else value for name, value in options.items()}


def _without_secret(argument: str) -> str:
    return re.sub(r"(?is)((?:^|[_=-])(?:token|key|secret|password)=).*", r"\1***", argument)


def _without_private(message: str) -> str:
    """A library's message can hold a home folder or an access token, and results get published."""
    home = str(Path.home()).rstrip("/")
    return re.sub(r"\bhf_[A-Za-z0-9]{20,}", "***", message.replace(f"{home}/", "~/") if home else message)
