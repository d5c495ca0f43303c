"""The verdict on one score: its change, against the margin and the noise. docs/regression-tests.md gives the rule."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean, stdev
from typing import Literal, NamedTuple

import numpy as np

from align_eval._intervals import margin_of_error, t_value
from align_eval._records import Record
from align_eval._records.identity import model_marks
from align_eval.core import Array
from align_eval.harness._gate.matching import Match
from align_eval.harness._gate.rules import Rule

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

    record: Record
    """The new run's record, or the old run's if the score is missing."""
    verdict: Verdict
    old: float | None = None
    new: float | None = None
    interval: tuple[float, float] | None = None
    """Of the difference, corrected for the number of comparisons."""
    note: str = ""
    adjusted: Adjusted | None = None
    """What the verdict rests on, where chance moves with the model."""
    kind: Literal["score", "coverage", "health"] = "score"

    @property
    def difference(self) -> float | None:
        return None if self.old is None or self.new is None else self.new - self.old

    @property
    def failed(self) -> bool:
        return self.verdict in ("worse", "inconclusive", "missing", "error")


class _Side:
    """A score in one run, on the scale on which it is judged."""

    def __init__(self, records: Sequence[Record], adjust: bool) -> None:
        self._records, chances = records, [record["chance"] for record in records]
        perfect = records[0]["perfect"]
        chance = None if None in chances else float(np.mean(np.array(chances, float)))
        self._zero, self._unit = (chance, perfect - chance) if adjust and chance is not None else (0.0, 1.0)
        self.value = (fmean(record["value"] or 0.0 for record in records) - self._zero) / self._unit
        self.span = 1.0 if adjust or chance is None else max(abs(perfect - chance), abs(self.value - chance))
        self.halves, self.seeds = self._draws("halves"), self._draws("seed_values")
        self.seed = records[0]["provenance"].get("seed")

    def _draws(self, name: str) -> Array:
        values = np.array([record["details"].get(name, []) for record in self._records], float)
        return (values.mean(axis=0) - self._zero) / self._unit

    def margin_of_error(self, level: float) -> float | None:
        if len(self.halves):
            return margin_of_error(self.halves, level)
        splits = self._records[0]["provenance"].get("resamples")
        ends = np.array([(record["ci_low"], record["ci_high"]) for record in self._records], float)
        if not splits or np.isnan(ends).any():
            return None
        return (
            float(np.diff(ends).mean() / 2 / abs(self._unit)) * t_value(splits, level) / t_value(splits, 0.95)
        )


def is_adjusted(records: Sequence[Record]) -> bool:
    return all("chance_adjusted" in record["details"] for record in records)


def gain(old: Sequence[Record], new: Sequence[Record]) -> float:
    """How much better a score has become, adjusted for chance where that is called for."""
    adjust = is_adjusted([*old, *new])
    return _sign(new[0], adjust) * (_Side(new, adjust).value - _Side(old, adjust).value)


def _sign(record: Record, adjust: bool) -> int:
    return -1 if record["better"] == "lower" and not adjust else 1


def judge(scores: Match, rule: Rule, level: float) -> Change:
    record, margin = scores.record, rule.margin
    raw = [_Side(side, False).value if side else None for side in (scores.old, scores.new)]
    if record["better"] is None and record["status"] != "error":
        return Change(record, "skipped", raw[0], raw[1], note="neither a higher nor a lower value is better")
    if not (scores.old and scores.new):
        lone: Verdict = "error" if record["status"] == "error" else "skipped"
        verdict = "missing" if scores.old else "new" if scores.new else lone
        return Change(record, verdict, raw[0], raw[1], note=scores.note)

    adjust = is_adjusted([*scores.old, *scores.new])
    old, new = _Side(scores.old, adjust), _Side(scores.new, adjust)
    (noise, how), rise = _noise(old, new, level), _sign(record, adjust) * (new.value - old.value)
    if adjust and math.isclose(raw[0] or 0, raw[1] or 0, abs_tol=1e-6):
        rise = 0.0  # The score is the same, so only the permutations behind its chance level differ.
    verdict, doubt = "ok", ""
    if abs(rise) - (noise or 0) > margin:
        verdict = "better" if rise > 0 else "worse"
    elif -rise - _luck(old, new, level) > margin + LARGE * old.span and _can_be_inconclusive(scores, rule):
        verdict, doubt = (
            "inconclusive",
            "a large fall, in an interval too wide to judge: use more items or --resamples",
        )
    elif -rise > margin:
        doubt = "worse by more than the margin, but not beyond noise"
    note = "; ".join(filter(None, [doubt, how, scores.note, *_caveats(scores.old, scores.new)]))
    adjusted = Adjusted(old.value, new.value, _interval(old, new, level)) if adjust else None
    interval = _interval(_Side(scores.old, False), _Side(scores.new, False), level)
    return Change(record, verdict, raw[0], raw[1], interval, note, adjusted)


def _can_be_inconclusive(scores: Match, rule: Rule) -> bool:
    """Under another seed even an unchanged model's score moves."""
    before, now = scores.old[0], scores.new[0]
    reseeded = before["provenance"].get("seed") != now["provenance"].get("seed")
    return rule.holds("inconclusive") and not (reseeded and model_marks(before) & model_marks(now))


def _interval(old: _Side, new: _Side, level: float) -> tuple[float, float] | None:
    noise, difference = _noise(old, new, level)[0], new.value - old.value
    return None if noise is None else (difference - noise, difference + noise)


def _noise(old: _Side, new: _Side, level: float) -> tuple[float | None, str]:
    """Half the width of the difference's interval, and how it was found if not in the usual way."""
    # A split depends on the seed and its own number alone, so a shorter run's are a longer run's first.
    if (shared := min(len(old.halves), len(new.halves))) and old.seed == new.seed:
        noise = margin_of_error(new.halves[:shared] - old.halves[:shared], level)
        if noise is not None:
            noise = max(noise, _luck(old, new, level))
        how = f"paired on the {shared // 2} splits that both have" * (len(old.halves) != len(new.halves))
    else:
        one, other = old.margin_of_error(level), new.margin_of_error(level)
        noise = None if one is None or other is None else math.hypot(one, other)
        how = f"unpaired and so less sensitive, because {'the seeds differ' if shared else 'a run kept no halves'}"
    return noise, "no estimate of noise, so the margin alone decides" if noise is None else how


def _luck(old: _Side, new: _Side, level: float) -> float:
    """A randomised score can jump to another optimum on the whole sample and on few halves. Its seeds then disagree."""
    if len(old.seeds) != len(new.seeds) or len(old.seeds) < 2:
        return 0.0
    return (
        NormalDist().inv_cdf((1 + level) / 2)
        * stdev((new.seeds - old.seeds).tolist())
        / math.sqrt(len(old.seeds))
    )


def coverage_of(records: Sequence[Record]) -> float:
    return min(record["details"].get("coverage", 1) for record in records)


def _caveats(old: Sequence[Record], new: Sequence[Record]) -> Iterator[str]:
    if (before := coverage_of(old)) != (now := coverage_of(new)):
        yield f"scored on other items: coverage was {before:.1%} and is {now:.1%}"
    if is_adjusted(old) != is_adjusted(new):
        yield "not adjusted for chance, which one run did not measure"
    if any("failed_draw" in record["details"] for record in (*old, *new)):
        yield "the metric failed on some resamples"
    if old[0]["layer"] != new[0]["layer"]:
        yield f"the layer was {old[0]['layer']}"
    if old[0]["provenance"].get("task_options") != new[0]["provenance"].get("task_options"):
        yield "the task's options differ"
