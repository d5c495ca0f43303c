"""Turns estimates into result records, with their provenance."""

import math
import re
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import numpy as np

from align_eval import __version__
from align_eval._records import SCHEMA, Record
from align_eval._storage import digest
from align_eval.core import Layer, Main, Options
from align_eval.harness._failure import Failure
from align_eval.harness._plan.models import Subject
from align_eval.harness._plan.plan import Plan, PlannedTask
from align_eval.harness._score.statistics import Estimate

_SECRET = re.compile(r"(^|[_=-])(token|key|secret|password)$", re.IGNORECASE)


class Recorder:
    def __init__(self, plan: Plan, arguments: Sequence[str] | None = None) -> None:
        self._plan = plan
        self._command = arguments and shlex.join(["align-eval", *map(_without_secret, arguments)])

    @cached_property
    def _versions(self) -> Options:
        versions = {"align-eval": __version__}
        for package in ("numpy", "scikit-learn", "torch", "transformers"):
            with suppress(PackageNotFoundError):
                versions[package] = version(package)
        return versions

    def provenance(
        self, planned: PlannedTask, subject: Subject, references: Sequence[Subject] = ()
    ) -> Options:
        task, options = planned.task, self._plan.options
        model = {
            "spec": subject.entry.spec,
            "options": _public(subject.options),
            "fingerprint": subject.fingerprint,
        }
        prints = sorted(reference.fingerprint for reference in references)
        against = {"reference": digest(prints)[:32] if prints[1:] else prints[0]} if prints else {}
        return plain(
            {
                "data_hash": planned.data_hash,
                "task_version": task.version,
                "task_group": task.group,
                "task_options": _public(planned.options),
                "citation": task.citation,
                "licence": task.licence,
                "authorship": task.authorship,
                "model": model | dict(subject.identity.about if subject.identity else {}),
                **(against | {"panel": self._plan.panel} if references else {}),
                "seed": options.seed,
                "resamples": self._plan.resamples(planned),
                "limit": options.limit,
                "versions": self._versions,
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
        reference: str = "human",
        may_be_main: bool = True,
        more_params: Options | None = None,
        **fields: Any,
    ) -> Record:
        """`fields` are further keys of the record. Its per-item results ride along under `samples`."""
        named = [main for main in planned.task.main if _names(main, estimate, layer)]
        mains = named if may_be_main else []
        if mains:
            estimate = replace(estimate, params=mains[0].params)
        details, chance = dict(estimate.details), estimate.chance
        if estimate.adjust and estimate.value is not None and chance is not None and chance < 1:
            details["chance_adjusted"] = (estimate.value - chance) / (1 - chance)
        if estimate.flag:
            details["flag"] = estimate.flag
        if planned.truncated.get(subject):
            details["truncated"] = planned.truncated[subject]
        if mains and planned.data:
            details |= planned.data.source.notes
        if named and estimate.halves:  # each reference's too, so that `compare` can average some of them
            details["halves"] = estimate.halves
        status = "error" if estimate.failed else "not_applicable" if estimate.value is None else "ok"
        record = {
            "schema": SCHEMA,
            "protocol": self._plan.options.protocol,
            "task": planned.name,
            "model": subject.name,
            "reference": reference,
            "metric": estimate.metric,
            "params": {**estimate.params, **(more_params or {})},
            "condition": estimate.condition,
            "layer": layer,
            **fields,
            "value": estimate.value,
            **dict(zip(("ci_low", "ci_high"), estimate.interval, strict=True)),
            "chance": chance,
            "n": estimate.n or 0,
            "main": bool(mains) and not estimate.flag,
            "status": status,
            **({} if status == "ok" else {"reason": _without_private(estimate.reason)}),
            "details": details,
        }
        if estimate.samples and planned.data:
            record["samples"] = [planned.data.describe(estimate.condition, each) for each in estimate.samples]
        return plain(record) | {"provenance": provenance}

    def without_value(
        self,
        planned: PlannedTask,
        subject: Subject,
        main: Main,
        reason: str | Failure,
        references: Sequence[Subject] = (),
    ) -> Record:
        """The row of a main score that failed, or that the model cannot have."""
        failed = isinstance(reason, Failure)
        text = reason.reason if isinstance(reason, Failure) else reason
        estimate = Estimate(None, metric=main.metric, condition=main.condition, reason=text, failed=failed)
        against = "human" if main.layer else references[0].name if len(references) == 1 else "panel"
        provenance = self.provenance(planned, subject, () if main.layer else references)
        layer = main.layer or subject.penultimate
        return self.record(planned, subject, estimate, layer=layer, provenance=provenance, reference=against)


def _names(main: Main, estimate: Estimate, layer: Layer | str) -> bool:
    # Where a whole metric is undefined, its one row has no params, and stands for the main setting.
    params = estimate.params == main.params or (estimate.value is None and not estimate.params)
    return params and (main.metric, main.condition) == estimate.key[:2] and main.layer in (None, layer)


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
