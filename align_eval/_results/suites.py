"""A suite's score for one model: a weighted mean of its main scores, each adjusted for chance, at one layer.

If every task chose its own layer, a model could add a layer for each task, and depth alone would earn rank.
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from align_eval._results.fingerprints import differ
from align_eval._results.paired import Estimated, Sum, Term, coverage_penalty, difference, total, weighted
from align_eval._results.record import Record, SuiteEntry


class MainScore(NamedTuple):
    """A task's main score, with the records that a suite may count in its place."""

    record: Record
    parts: Sequence[Record]
    """For a mean over a panel, the score against each reference."""
    layers: Mapping[int | str, Record]
    """Against data, the same score at each layer."""


@dataclass(frozen=True)
class SuiteScore:
    suite: SuiteEntry
    scores: Sequence[MainScore]
    """Those that the model has. With a task lacking there is no overall score, but other domains have theirs."""
    at_layer: int | str | None = None
    """The layer at which scores against data are counted. With None, the main scores themselves are."""

    @classmethod
    def of(cls, suite: SuiteEntry, scores: Sequence[MainScore]) -> "SuiteScore":
        """The score at the best layer, or the main scores if that is the suite's rule."""
        mains = cls(suite, scores)
        candidates = map(mains.at, mains.layers if suite.one_layer else ())
        return max(candidates, key=SuiteScore._total_of_known, default=mains)

    def at(self, layer: int | str) -> "SuiteScore":
        """The score at another of `layers`."""
        return replace(self, at_layer=layer)

    def _total_of_known(self) -> float:
        pairs = zip(self.terms, self.weights(), strict=True)
        return total([term.scaled(weight) for term, weight in pairs if term])

    # What it is made of.

    @property
    def model(self) -> str:
        return self.scores[0].record.model

    @property
    def mains(self) -> list[Record]:
        return [score.record for score in self.scores]

    @cached_property
    def layers(self) -> list[int | str]:
        """The hidden states at which every task was scored. A model that has none has its static layer."""
        scored = [set(score.layers) for score in self.scores if score.layers]
        every = set().union(*scored)
        return sorted((every - {"static"} or every).intersection(*scored))

    @cached_property
    def records(self) -> list[Record]:
        """What is counted for each main score."""
        if self.at_layer is None:
            return self.mains
        return [score.layers.get(self.at_layer, score.record) for score in self.scores]

    @property
    def layer(self) -> int | str | None:
        """The layer that is scored, if there is just one."""
        if self.at_layer is not None:
            return self.at_layer
        layers = {record.layer for record in self.records if record.value is not None}
        return layers.pop() if len(layers) == 1 and "peak" not in layers else None

    @cached_property
    def terms(self) -> list[Term | None]:
        """What each record counts as. A task that a model cannot do counts as chance, exactly."""
        return [
            None if self._fault(score, record) else _term(record, score.parts)
            for score, record in zip(self.scores, self.records, strict=True)
        ]

    def weights(self, domain: str | None = None) -> list[float]:
        """Each record's weight in the overall score, or in that of a domain."""
        return self.suite.shares([record.task for record in self.mains], domain)

    # Whether there is a score.

    @cached_property
    def lacking(self) -> list[str]:
        """The suite's tasks for which the model does not have each main score once."""
        tasks = [record.task for record in self.mains]
        whole = {r.task for r in self.mains if tasks.count(r.task) == r.provenance.main_scores}
        return [task for task in self.suite.tasks if task not in whole]

    @property
    def doubt(self) -> str:
        """Why the scores that are there make no sound overall score."""
        for score, record in zip(self.scores, self.records, strict=True):
            if fault := self._fault(score, record):
                return f"its score on {record.task} {fault}"
            if record.details.partial_panel and not score.parts:
                return f"it is in the panel, and its scores on {record.task} against each other member are not here"
        weights = [record.model_fingerprints for record in self.mains]
        if any(differ(one, other) for one, other in itertools.combinations(weights, 2)):
            return "its scores come from different weights or settings"
        return ""

    def _fault(self, score: MainScore, record: Record) -> str:
        main = score.record
        for each in (main, record):
            if each.status == "error" or each.doubt:
                return f"is in doubt ({each.doubt or _first_line(each.reason)})"
        if record.value is None:
            return ""
        if self.suite.one_layer and not main.between_models and self.at_layer not in score.layers:
            return "is not here for the same layers as the others"
        if record.better is None:
            return "is never ranked"
        return "has no chance level" if record.headroom is None else ""

    # Its numbers.

    def sum(self, domain: str | None = None) -> Sum | None:
        """The weighted terms of the overall score or of a domain's, or None if one of them is missing."""
        tasks = self.suite.domains[domain] if domain else self.suite.tasks
        return None if tasks.keys() & self.lacking else weighted(self.terms, self.weights(domain))

    def estimate(self, domain: str | None = None) -> Estimated | None:
        """The value and half its 95% interval."""
        return difference(terms, ()) if (terms := self.sum(domain)) else None

    @property
    def value(self) -> float | None:
        return total(terms) if (terms := self.sum()) else None

    def minus(self, other: "SuiteScore", domain: str | None = None, level: float = 0.95) -> Estimated | None:
        """The paired difference from another model's score, each at its own layer."""
        mine, theirs = self.sum(domain), other.sum(domain)
        return difference(mine, theirs, level) if mine and theirs else None


def _term(record: Record, parts: Sequence[Record]) -> Term:
    if record.value is None:
        return Term(record.task, None, {"": np.zeros(2)})
    return Term.of(record, parts, adjust=True, penalty=coverage_penalty(record))


def _first_line(text: str) -> str:
    return text.partition("\n")[0][:160]
