"""The verdict on a score: its change, against the margin and the noise. docs/regression-tests.md gives the rule."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import NormalDist, stdev
from typing import Any, Literal, NamedTuple

import numpy as np

from align_eval._intervals import t_value
from align_eval._results import Record
from align_eval._results.paired import Sum, Term, difference, total
from align_eval.harness._gate.matching import Match
from align_eval.harness._gate.rules import Rule
from align_eval.leaderboard._names import non_empty

Verdict = Literal["worse", "inconclusive", "missing", "error", "ok", "better", "new", "skipped"]

LARGE = 0.05
"""A fall is large if it exceeds the margin by this share of the way from chance to a perfect score."""
STILL = 5e-5
"""A smaller change prints as zero."""
NO_NOISE = "no estimate of noise, so the margin alone decides"


class Measured(NamedTuple):
    """A score in both runs, on one scale."""

    old: float
    new: float
    interval: tuple[float, float] | None
    """The confidence interval of the difference."""


@dataclass(frozen=True, kw_only=True)
class Judgement:
    """What became of one thing that the gate looks at."""

    verdict: Verdict
    old: float | None = None
    new: float | None = None
    interval: tuple[float, float] | None = None
    """The confidence interval of the difference, corrected for the number of comparisons."""
    detectable: float | None = None
    """Any larger fall would have failed, given the noise between these two runs."""
    note: str = ""

    @property
    def difference(self) -> float | None:
        return None if self.old is None or self.new is None else self.new - self.old

    @property
    def failed(self) -> bool:
        return self.verdict in ("worse", "inconclusive", "missing", "error")


@dataclass(frozen=True)
class Change(Judgement):
    """What became of a task's score, or of its coverage or health."""

    score: Record
    adjusted: Measured | None = None
    """Where chance moves with the model, the verdict rests on (value - chance) / (perfect - chance)."""
    kind: Literal["score", "coverage", "health"] = "score"

    @property
    def record(self) -> dict[str, Any]:
        """The new run's record, or the old run's if the score is missing."""
        return self.score.to_dict()


def bonferroni(count: int) -> float:
    """The level at which this many intervals hold together at 95%, however they depend on each other."""
    return 1 - 0.05 / max(count, 1)


def judge(scores: Match, rule: Rule, level: float) -> Change:
    record = scores.record
    old, new = (mean_of(side) if side else None for side in (scores.old, scores.new))
    was, has = (side.value if side else None for side in (old, new))
    if record.better is None and record.status != "error":
        note = "neither a higher nor a lower value is better"
        return Change(record, verdict="skipped", old=was, new=has, note=note)
    if not (old and new):
        neither: Verdict = "error" if record.status == "error" else "skipped"
        verdict: Verdict = "missing" if old else "new" if new else neither
        return Change(record, verdict=verdict, old=was, new=has, note=scores.note)

    raw = measure_score(old, new, level, adjust=False)
    adjusted = measure_score(old, new, level, adjust=True) if need_adjusting(old, new) else None
    # If the raw score is the same, only the permutations behind its chance level can differ.
    judged = adjusted if adjusted and not math.isclose(raw.old, raw.new, abs_tol=1e-6) else raw
    scale = (
        1.0 if adjusted or old.chance is None else max(abs(x - old.chance) for x in (old.perfect, raw.old))
    )
    large = LARGE * scale if can_be_inconclusive(old, new, rule) else math.inf
    verdict, detectable, doubt = decide(judged, rule.margin, large, 1 if adjusted else new.direction)
    note = "; ".join(non_empty(doubt, _method(old, new, raw), scores.note, *_caveats(old, new)))
    return Change(record, adjusted, verdict=verdict, detectable=detectable, note=note, **raw._asdict())


def decide(moved: Measured, margin: float, large: float, direction: int = 1) -> tuple[Verdict, float, str]:
    """The verdict, the size above which a fall fails, and what must be said of a fall that is not `worse`."""
    fall = direction * (moved.old - moved.new)
    noise = (moved.interval[1] - moved.interval[0]) / 2 if moved.interval else 0.0
    detectable = margin + min(noise, large)
    if abs(fall) > margin + noise:
        return "worse" if fall > 0 else "better", detectable, ""
    if fall > margin + large:
        return "inconclusive", detectable, "a large fall, in an interval too wide to judge"
    if fall > max(margin, noise):
        return "ok", detectable, "a real fall, but it may be within the margin"
    return "ok", detectable, "it fell by more than the margin, but not beyond noise" if fall > margin else ""


def can_be_inconclusive(old: Record, new: Record, rule: Rule) -> bool:
    """Under another seed even an unchanged model's score moves."""
    reseeded = old.provenance.seed != new.provenance.seed
    return rule.holds("inconclusive") and not (reseeded and old.model_fingerprints & new.model_fingerprints)


# The change and its noise.


def measure(old: Sum, new: Sum, seed_error: float, level: float) -> Measured:
    """The paired test of two sums whose terms correspond. Its noise is at least that between k-means' seeds."""
    old, new = zip(*map(_on_shared_splits, old, new), strict=True)
    was, has, noise = total(old), total(new), difference(new, old, level).margin
    if noise is None:
        return Measured(was, has, None)
    noise = max(noise, NormalDist().inv_cdf((1 + level) / 2) * seed_error)
    return Measured(was, has, (has - was - noise, has - was + noise))


def measure_score(old: Record, new: Record, level: float, *, adjust: bool) -> Measured:
    before, now = _term(old, "OLD", adjust), _term(new, "NEW", adjust)
    return measure([before], [now], error_between_seeds(old, new, adjust=adjust), level)


def _term(record: Record, run: str, adjust: bool) -> Term:
    """Without halves, a score's own interval gives its error, which is then independent of the other run's."""
    splits = record.provenance.resamples
    if record.details.halves or record.ci_low is None or record.ci_high is None or not splits:
        return Term.of(record, (), adjust=adjust)
    gap = (record.ci_high - record.ci_low) / t_value(splits, 0.95)
    details = record.details.model_copy(update={"halves": [0.0, gap] * splits})
    return Term.of(record.changed(task=run, details=details), (), adjust=adjust)


def _on_shared_splits(old: Term, new: Term) -> tuple[Term, Term]:
    """A split depends on the seed and its own number alone, so a shorter run's are a longer run's first.

    The references are known to be the same, so their names are dropped: a file that was saved again has another.
    """
    (before,), (now,) = old.parts.values(), new.parts.values()
    shared = min(len(before), len(now)) if (old.task, old.seed) == (new.task, new.seed) else None
    return old._replace(parts={"": before[:shared]}), new._replace(parts={"": now[:shared]})


def error_between_seeds(old: Record, new: Record, *, adjust: bool) -> float:
    """A randomised score can jump to another optimum on the whole sample and on few halves. Its seeds then disagree."""
    before, now = old.details.seed_values, new.details.seed_values
    if len(before) != len(now) or len(now) < 2:
        return 0.0
    error = stdev(np.subtract(now, before).tolist()) / math.sqrt(len(now))
    return error / abs(new.headroom or 1.0) if adjust else error


def mean_of(records: Sequence[Record]) -> Record:
    """The record that a mean over these reference models would have."""
    if len(records) == 1:
        return records[0]

    def mean(values: Sequence[Any]) -> Any:
        means = np.array(values, float).mean(axis=0)
        return np.where(np.isnan(means), np.array(None), means).tolist()

    def means(objects: Sequence[Any], *names: str) -> dict[str, Any]:
        return {name: mean([getattr(each, name) for each in objects]) for name in names}

    details = means([record.details for record in records], "halves", "seed_values", "chance_adjusted")
    return records[0].changed(
        details=records[0].details.model_copy(update=details | {"coverage": coverage_of(records)}),
        **means(records, "value", "chance", "ci_low", "ci_high"),
    )


def need_adjusting(old: Record, new: Record) -> bool:
    return old.needs_adjusting and new.needs_adjusting


def coverage_of(records: Sequence[Record]) -> float:
    return min(record.details.coverage for record in records)


# What a reader must know of the comparison.


def _method(old: Record, new: Record, moved: Measured) -> str:
    """How the interval was found, if not in the usual way."""
    fewer, more = sorted(len(record.details.halves) // 2 for record in (old, new))
    if not moved.interval:
        return NO_NOISE
    if not fewer or old.provenance.seed != new.provenance.seed:
        return f"unpaired and so less sensitive, because {'the seeds differ' if fewer else 'a run kept no halves'}"
    return f"paired on the {fewer} splits that both have" if fewer < more else ""


def _caveats(old: Record, new: Record) -> Iterator[str]:
    if (before := old.details.coverage) != (now := new.details.coverage):
        yield f"scored on other items: coverage was {before:.1%} and is {now:.1%}"
    if old.needs_adjusting != new.needs_adjusting:
        yield "not adjusted for chance, which one run did not measure"
    if old.details.failed_draw or new.details.failed_draw:
        yield "the metric failed on some resamples"
    if old.layer != new.layer:
        yield f"the layer was {old.layer}"
    if old.provenance.task_options != new.provenance.task_options:
        yield "the task's options differ"
