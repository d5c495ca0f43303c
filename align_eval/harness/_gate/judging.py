"""The verdict on one score: its change, against the margin and the noise. docs/regression-tests.md gives the rule."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import NormalDist, stdev
from typing import Any, Literal, NamedTuple

import numpy as np

from align_eval._intervals import margin_of_error, t_value
from align_eval._results import Record
from align_eval._results.record import adjusted_for_chance
from align_eval.harness._gate.matching import Match
from align_eval.harness._gate.rules import Rule
from align_eval.leaderboard._names import non_empty

Verdict = Literal["worse", "inconclusive", "missing", "error", "ok", "better", "new", "skipped"]

LARGE = 0.05
"""A fall is large if it exceeds the margin by this share of the way from chance to a perfect score."""


class Adjusted(NamedTuple):
    """A score as (value - chance) / (perfect - chance), with each run's own chance level."""

    old: float
    new: float
    interval: tuple[float, float] | None


@dataclass(frozen=True)
class Change:
    """What became of one score, or of one thing that a further check looks at."""

    score: Record
    verdict: Verdict
    old: float | None = None
    new: float | None = None
    interval: tuple[float, float] | None = None
    """The confidence interval of the difference, corrected for the number of comparisons."""
    note: str = ""
    adjusted: Adjusted | None = None
    """What the verdict rests on, where chance moves with the model."""
    kind: Literal["score", "coverage", "health"] = "score"

    @property
    def record(self) -> dict[str, Any]:
        """The new run's record, or the old run's if the score is missing."""
        return self.score.to_dict()

    @property
    def difference(self) -> float | None:
        return None if self.old is None or self.new is None else self.new - self.old

    @property
    def failed(self) -> bool:
        return self.verdict in ("worse", "inconclusive", "missing", "error")


class Mean:
    """A score in one run: the mean of some records, raw or adjusted for their mean chance level."""

    def __init__(self, records: Sequence[Record], adjust: bool = False) -> None:
        first, chances = records[0], [record.chance for record in records]
        chance = None if None in chances else float(np.mean(np.array(chances, float)))

        def mean(values: Sequence[Any]) -> Any:
            raw = np.array(values, float).mean(axis=0)
            return adjusted_for_chance(raw, chance, first.perfect) if adjust and chance is not None else raw

        self.value = float(mean([record.value or 0.0 for record in records]))
        self.halves = mean([record.details.halves for record in records])
        self.seed_values = mean([record.details.seed_values for record in records])
        self._interval = mean([(record.ci_low, record.ci_high) for record in records])
        self.seed, self._splits = first.provenance.seed, first.provenance.resamples
        self.range = (
            1.0 if adjust or chance is None else max(abs(first.perfect - chance), abs(self.value - chance))
        )
        """What a fall is measured against, to say whether it is large."""

    def margin_of_error(self, level: float) -> float | None:
        if len(self.halves):
            return margin_of_error(self.halves, level)
        if not self._splits or np.isnan(self._interval).any():
            return None
        return float(np.ptp(self._interval) / 2) * t_value(self._splits, level) / t_value(self._splits, 0.95)


def need_adjusting(records: Sequence[Record]) -> bool:
    return all(record.needs_adjusting for record in records)


def gain(old: Sequence[Record], new: Sequence[Record]) -> float:
    """How much better a score has become, adjusted for chance where that is called for."""
    adjust = need_adjusting([*old, *new])
    difference = Mean(new, adjust).value - Mean(old, adjust).value
    return difference if adjust else new[0].direction * difference


def judge(scores: Match, rule: Rule, level: float) -> Change:
    record, margin = scores.record, rule.margin
    was, has = (Mean(side).value if side else None for side in (scores.old, scores.new))
    if record.better is None and record.status != "error":
        return Change(record, "skipped", was, has, note="neither a higher nor a lower value is better")
    if was is None or has is None:
        neither: Verdict = "error" if record.status == "error" else "skipped"
        verdict = "missing" if scores.old else "new" if scores.new else neither
        return Change(record, verdict, was, has, note=scores.note)

    adjust = need_adjusting([*scores.old, *scores.new])
    old, new = Mean(scores.old, adjust), Mean(scores.new, adjust)
    (noise, method), rise = _noise(old, new, level), gain(scores.old, scores.new)
    if adjust and math.isclose(was, has, abs_tol=1e-6):
        rise = 0.0  # The score is the same, so only the permutations behind its chance level differ.
    verdict, doubt = "ok", ""
    if abs(rise) - (noise or 0) > margin:
        verdict = "better" if rise > 0 else "worse"
    elif -rise - _seed_noise(old, new, level) > margin + LARGE * old.range and _can_be_inconclusive(
        scores, rule
    ):
        verdict = "inconclusive"
        doubt = "a large fall, in an interval too wide to judge: use more items or --resamples"
    elif -rise > margin:
        doubt = "worse by more than the margin, but not beyond noise"
    note = "; ".join(non_empty(doubt, method, scores.note, *_caveats(scores.old, scores.new)))
    adjusted = Adjusted(old.value, new.value, _interval(old, new, level)) if adjust else None
    return Change(
        record, verdict, was, has, _interval(Mean(scores.old), Mean(scores.new), level), note, adjusted
    )


def _can_be_inconclusive(scores: Match, rule: Rule) -> bool:
    """Under another seed even an unchanged model's score moves."""
    before, now = scores.old[0], scores.new[0]
    reseeded = before.provenance.seed != now.provenance.seed
    return rule.holds("inconclusive") and not (
        reseeded and before.model_fingerprints & now.model_fingerprints
    )


def _interval(old: Mean, new: Mean, level: float) -> tuple[float, float] | None:
    noise, difference = _noise(old, new, level)[0], new.value - old.value
    return None if noise is None else (difference - noise, difference + noise)


def _noise(old: Mean, new: Mean, level: float) -> tuple[float | None, str]:
    """Half the width of the difference's interval, and how it was found if not in the usual way."""
    # A split depends on the seed and its own number alone, so a shorter run's are a longer run's first.
    if (shared := min(len(old.halves), len(new.halves))) and old.seed == new.seed:
        noise = margin_of_error(new.halves[:shared] - old.halves[:shared], level)
        if noise is not None:
            noise = max(noise, _seed_noise(old, new, level))
        method = (
            "" if len(old.halves) == len(new.halves) else f"paired on the {shared // 2} splits that both have"
        )
    else:
        one, other = old.margin_of_error(level), new.margin_of_error(level)
        noise = None if one is None or other is None else math.hypot(one, other)
        method = f"unpaired and so less sensitive, because {'the seeds differ' if shared else 'a run kept no halves'}"
    return noise, "no estimate of noise, so the margin alone decides" if noise is None else method


def _seed_noise(old: Mean, new: Mean, level: float) -> float:
    """The margin of error that the seeds of a randomised score show.

    Such a score can jump to another optimum on the whole sample and on few of the halves. Its seeds then disagree.
    """
    seeds = len(old.seed_values)
    if seeds != len(new.seed_values) or seeds < 2:
        return 0.0
    spread = stdev((new.seed_values - old.seed_values).tolist())
    return NormalDist().inv_cdf((1 + level) / 2) * spread / math.sqrt(seeds)


def coverage_of(records: Sequence[Record]) -> float:
    return min(record.details.coverage for record in records)


def _caveats(old: Sequence[Record], new: Sequence[Record]) -> Iterator[str]:
    if (before := coverage_of(old)) != (now := coverage_of(new)):
        yield f"scored on other items: coverage was {before:.1%} and is {now:.1%}"
    if need_adjusting(old) != need_adjusting(new):
        yield "not adjusted for chance, which one run did not measure"
    if any(record.details.failed_draw for record in (*old, *new)):
        yield "the metric failed on some resamples"
    if old[0].layer != new[0].layer:
        yield f"the layer was {old[0].layer}"
    if old[0].provenance.task_options != new[0].provenance.task_options:
        yield "the task's options differ"
