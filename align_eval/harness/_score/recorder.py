"""Turns estimates into result records, with their provenance."""

import math
import re
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from align_eval._results import SCHEMA
from align_eval._results.record import SuiteEntry, own_details
from align_eval._storage import digest
from align_eval.core import DEFAULT_PROTOCOL, Ceiling, Layer, Main, Options, Suite, Traits
from align_eval.harness._cache.code import versions
from align_eval.harness._failure import Failure
from align_eval.harness._plan.models import Subject
from align_eval.harness._plan.plan import Plan
from align_eval.harness._plan.tasks import PlannedTask
from align_eval.harness._run_state import Draft
from align_eval.harness._score.statistics import Estimate

_SECRET = re.compile(r"(^|[_=-])(token|key|secret|password)$", re.IGNORECASE)


class Recorder:
    def __init__(self, plan: Plan, arguments: Sequence[str] | None = None) -> None:
        self._plan = plan
        self._command = arguments and shlex.join(["align-eval", *map(_without_secret, arguments)])

    def provenance(
        self, planned: PlannedTask, subject: Subject, references: Sequence[Subject] = ()
    ) -> Options:
        task, options = planned.task, self._plan.options
        model: dict[str, Any] = {
            "spec": subject.entry.spec,
            "options": _public(subject.options),
            **subject.marks,
        }
        against = {}
        for key, mark in (("reference", "fingerprint"), ("reference_contents", "contents")):
            if prints := sorted(reference.marks.get(mark, "") for reference in references):
                against[key] = digest(prints)[:32] if prints[1:] else prints[0]
        return plain(
            {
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
                "model": model | dict(subject.identity.about if subject.identity else {}),
                **(against | {"panel": self._plan.panel} if references else {}),
                "seed": options.seed,
                "resamples": self._plan.resamples(planned),
                "limit": options.limit,
                "versions": versions(),
                "command": self._command,
            }
        )

    def record(
        self,
        planned: PlannedTask,
        subject: Subject,
        estimate: Estimate,
        *,
        layer: Layer | str,
        provenance: Options,
        reference: str | None = None,
        serves: Collection[object] | None = None,
        may_be_main: bool = True,
        more_params: Options | None = None,
        **fields: Any,
    ) -> Draft:
        """`reference` names another model. `serves` holds each `Main.layer` that this layer stands for.

        `fields` are further keys of the record. Its per-item results ride along under `samples`.
        """
        serves = (None, layer) if serves is None else serves
        named = [main for main in planned.mains if _names(main, estimate)]
        mains = [main for main in named if may_be_main and main.layer in serves]
        if mains:
            estimate = replace(estimate, params=mains[0].params)
        metric = self._plan.registry.metrics.get(estimate.metric)
        traits, data = Traits.of(metric) if metric else Traits(better=None), planned.data
        # `compare` can hold another layer, average some references, or gate a metric that the user chose.
        may_be_gated = named or (self._plan.options.metrics and traits.better)
        details = {
            **(own_details(data.notes) if mains and data else {}),
            **dict(_details(planned, estimate, traits)),
            **({"truncated": count} if (count := planned.truncated.get(subject)) else {}),
            **({"halves": estimate.halves} if may_be_gated and estimate.halves else {}),
        }
        status = "error" if estimate.failed else "not_applicable" if estimate.value is None else "ok"
        record = {
            "schema": SCHEMA,
            "protocol": planned.protocol.value,
            "task": planned.name,
            "model": subject.name,
            "reference": reference or (data and data.reference) or "human",
            "against": "model" if reference else "data",
            "metric": estimate.metric,
            "params": {**estimate.params, **(more_params or {})},
            "condition": estimate.condition,
            "layer": layer,
            **fields,
            "value": estimate.value,
            **dict(zip(("ci_low", "ci_high"), estimate.interval, strict=True)),
            "chance": estimate.chance,
            "better": traits.better,
            "perfect": traits.best,
            "n": estimate.n or 0,
            "main": bool(mains) and not estimate.flag,
            **({"stands_for": mains[0].layer or "penultimate"} if mains else {}),
            **({"beside": estimate.beside} if estimate.beside else {}),
            "status": status,
            **({} if status == "ok" else {"reason": _without_private(estimate.reason)}),
            "details": details,
        }
        if estimate.samples and data:
            record["samples"] = [data.describe(estimate.condition, each) for each in estimate.samples]
        if mains:
            suites = self._plan.registry.suites.values()
            provenance = {
                **provenance,
                "suites": [_entry(suite).to_dict() for suite in suites if planned.task.name in suite.tasks],
                "task_description": planned.task.description,
            }
        if metric and (mains or estimate.beside):
            provenance = {
                **provenance,
                "metric_description": (metric.__doc__ or "").strip().partition("\n")[0],
            }
        return plain(record) | {"provenance": provenance}

    def without_value(
        self,
        planned: PlannedTask,
        subject: Subject,
        main: Main,
        reason: str | Failure,
        references: Sequence[Subject] = (),
    ) -> Draft:
        """The row of a main score that failed, or that the model cannot have."""
        failed = isinstance(reason, Failure)
        text = reason.reason if isinstance(reason, Failure) else reason
        estimate = Estimate(None, metric=main.metric, condition=main.condition, reason=text, failed=failed)
        against = references[0].name if len(references) == 1 else "panel"
        return self.record(
            planned,
            subject,
            estimate,
            layer=main.layer or subject.penultimate,
            provenance=self.provenance(planned, subject, references),
            reference=against if planned.between_models else None,
        )


def _details(planned: PlannedTask, estimate: Estimate, traits: Traits) -> Iterator[tuple[str, Any]]:
    yield from estimate.details.items()
    if not estimate.failed:
        yield "coverage", estimate.coverage
    yield from ((name, text) for name in ("flag", "failed_draw") if (text := getattr(estimate, name)))
    value, chance = estimate.value, estimate.chance
    if estimate.adjust and value is not None and chance is not None and chance != traits.best:
        yield "chance_adjusted", (value - chance) / (traits.best - chance)
    high = estimate.interval[1]
    if planned.path and traits.if_below_chance and high is not None and chance is not None and high < chance:
        yield "below_chance", traits.if_below_chance
    # A ceiling is that of a metric's plain or main form, and of those that are shown beside it.
    shown = not estimate.params or estimate.beside or any(_names(main, estimate) for main in planned.mains)
    for part in planned.data.parts() if planned.data and shown else ():
        if part.condition == estimate.condition and (ceiling := part.ceilings.get(estimate.metric)):
            yield from _against_ceiling(value, chance or 0.0, ceiling, traits)


def _against_ceiling(
    value: float | None, chance: float, ceiling: Ceiling, traits: Traits
) -> Iterator[tuple[str, Any]]:
    """The share of the way from chance to the ceiling. A ceiling that is no better than chance gives none."""
    yield from (("noise_ceiling", ceiling.value), ("noise_ceiling_kind", ceiling.kind))
    if value is not None and (ceiling.value - chance) * (traits.best - chance) > 0:
        yield "ceiling_share", (share := (value - chance) / (ceiling.value - chance))
        if share > 1:
            yield "above_ceiling", True


def _entry(suite: Suite) -> SuiteEntry:
    return SuiteEntry(
        name=suite.name,
        version=suite.version,
        description=suite.description,
        protocol=str(DEFAULT_PROTOCOL),
        domains={domain: dict(tasks) for domain, tasks in suite.domains.items()},
        weights={domain: suite.weights.get(domain, 1.0) for domain in suite.domains},
    )


def _names(main: Main, estimate: Estimate) -> bool:
    # Where a whole metric is undefined, its one row has no params, and stands for the main setting.
    params = estimate.params == main.params or (estimate.value is None and not estimate.params)
    return params and (main.metric, main.condition) == estimate.key[:2]


def plain(value: Any) -> Any:
    """In the types of strict JSON."""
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
