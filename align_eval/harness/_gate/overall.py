"""The verdicts on a suite: on its overall score, on that of the last layer, and on each domain's."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from align_eval._results import Record, SuiteScore, grouped
from align_eval._results.record import SuiteEntry
from align_eval._results.suites import MainScore
from align_eval.harness._gate import judging
from align_eval.harness._gate.judging import Judgement
from align_eval.harness._gate.matching import Match
from align_eval.harness._gate.rules import Rules
from align_eval.harness._gate.runs import GatedResults
from align_eval.leaderboard._names import non_empty


@dataclass(frozen=True)
class SuiteChange(Judgement):
    """What became of a suite's overall score, or of a domain's."""

    suite: str
    model: str
    tasks: Sequence[str]
    domain: str | None
    layer: int | str | None
    """NEW's. It is `last` for the check of the last layer, and None if each task has its own."""


class _Pair(NamedTuple):
    old: SuiteScore
    new: SuiteScore
    layer: int | str | None
    domain: str | None = None


def judge_suites(
    suites: Sequence[SuiteEntry], mains: Sequence[Match], old: GatedResults, new: GatedResults, rules: Rules
) -> list[SuiteChange]:
    """The overall scores, and then the domains', of each model that has a whole suite in both runs."""
    overall: list[_Pair] = []
    domains: list[_Pair] = []
    for suite, matches in itertools.product(suites, grouped(mains, _model_and_protocol).values()):
        before = _suite_score(suite, old, [each.old for each in matches])
        now = _suite_score(suite, new, [each.new for each in matches])
        if before.lacking or now.lacking or not all(rules.of(task).holds("overall") for task in suite.tasks):
            continue
        overall.append(_Pair(before, now, now.layer))
        if before.doubt or now.doubt:
            continue
        if all(rules.of(task).holds("last-layer") for task in suite.tasks):
            overall += _at_last_layer(before, now)
        # Layers that tie overall can differ much in a domain, and noise decides which of them is the best.
        if before.at_layer is not None and before.layers == now.layers:
            now = now.at(before.at_layer)
        if len(suite.domains) > 1:
            domains += [_Pair(before, now, now.layer, domain) for domain in suite.domains]
    return [
        _judge(pair, rules, judging.bonferroni(len(family)))
        for family in (overall, domains)
        for pair in family
    ]


def _model_and_protocol(main: Match) -> tuple[str, str]:
    return main.record.model, main.record.protocol


def _suite_score(suite: SuiteEntry, results: GatedResults, mains: Sequence[Sequence[Record]]) -> SuiteScore:
    """Each main score is given as the records whose mean it is, which are on references that both runs have."""
    means = [judging.mean_of(parts) for parts in mains]
    unable = [r for r in results if r.main and r.status == "not_applicable" and r.model == means[0].model]
    counted = [
        record for record in means + unable if record.provenance.task_version == suite.tasks.get(record.task)
    ]
    counted.sort(key=lambda record: (record.task, record.score))
    # A mean over references stands as its own only part, since no other reference is to be left out of it.
    scores = [
        MainScore(each, [each] if each.between_models else [], results.by_layer(each)) for each in counted
    ]
    return SuiteScore.of(suite, scores)


def _at_last_layer(old: SuiteScore, new: SuiteScore) -> Iterator[_Pair]:
    """It is the layer that a model's users get, and damage builds up towards it."""
    if not (old.layers and new.layers):
        return
    before, now = old.at(old.layers[-1]), new.at(new.layers[-1])
    is_last = all(r.between_models or r.layer_role == "last" for r in (*before.records, *now.records))
    if is_last and (before.records, now.records) != (old.records, new.records):
        yield _Pair(before, now, "last")


def _judge(pair: _Pair, rules: Rules, level: float) -> SuiteChange:
    old, new, layer, domain = pair
    tasks = list(old.suite.domains[domain] if domain else old.suite.tasks)
    subject = old.suite.name, new.model, tasks, domain, layer
    before, now = old.sum(domain), new.sum(domain)
    if old.doubt or new.doubt or not (before and now):
        why = f"OLD has none, as {old.doubt}" if old.doubt else f"NEW has none, as {new.doubt}"
        return SuiteChange(*subject, verdict="skipped", note=why)

    parts = [part for part in zip(old.weights(domain), old.records, new.records, strict=True) if part[0]]
    seed_error = math.hypot(
        *(weight * judging.error_between_seeds(a, b, adjust=True) for weight, a, b in parts)
    )
    moved = judging.measure(before, now, seed_error, level)
    margin = sum(weight * rules.of(record.task).margin for weight, record, _ in parts)
    can_doubt = all(judging.can_be_inconclusive(a, b, rules.of(a.task)) for _, a, b in parts)
    verdict, detectable, doubt = judging.decide(moved, margin, judging.LARGE if can_doubt else math.inf)
    notes = non_empty(
        doubt,
        not moved.interval and judging.NO_NOISE,
        old.layer != new.layer and f"the layer was {old.layer}",
    )
    return SuiteChange(
        *subject, verdict=verdict, detectable=detectable, note="; ".join(notes), **moved._asdict()
    )
