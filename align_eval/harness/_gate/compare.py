"""The regression gate: is any main score of a new run worse than an old run's, beyond noise?

docs/regression-tests.md gives the rule.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import NormalDist, stdev
from typing import Literal

import numpy as np

from align_eval._intervals import margin_of_error
from align_eval._records import Record
from align_eval.core import Array, UsageError
from align_eval.harness._gate.matching import Match, Source, match

Verdict = Literal["worse", "missing", "error", "ok", "better", "new", "skipped"]


@dataclass(frozen=True)
class Change:
    """What became of one score."""

    record: Record
    """The new run's record, or the old run's if the score is missing."""
    verdict: Verdict
    old: float | None = None
    new: float | None = None
    interval: tuple[float, float] | None = None
    """Of the difference, corrected for the number of comparisons."""
    note: str = ""

    @property
    def difference(self) -> float | None:
        return None if self.old is None or self.new is None else self.new - self.old

    @property
    def failed(self) -> bool:
        return self.verdict in ("worse", "missing", "error")


@dataclass(frozen=True)
class Comparison:
    """Two runs, score by score. It is true if the gate passed, and prints as a table."""

    changes: Sequence[Change]
    margin: float

    @property
    def passed(self) -> bool:
        return not any(change.failed for change in self.changes)

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        from align_eval.harness._gate.report import text

        return text(self)


def compare(old: Source, new: Source, *, margin: float = 0.005) -> Comparison:
    """Compare two runs' main scores, as `align-eval compare` does.

    A run is a result folder, or what `evaluate` returned. Raises `align_eval.core.UsageError` if the two are
    not comparable.
    """
    if not 0 <= margin < math.inf:
        raise UsageError(f"The margin must be a number from 0 up, not {margin}.")
    matches = match(old, new)
    # Bonferroni's correction, which holds however the scores depend on each other.
    level = 1 - 0.05 / max(sum(bool(each.old and each.new) for each in matches), 1)
    changes = [_judge(each, margin, level) for each in matches]
    return Comparison(sorted(changes, key=lambda change: not change.failed), margin)


def assert_no_regression(old: Source, new: Source, *, margin: float = 0.005) -> None:
    """Raise an `AssertionError` that holds the table, unless `compare` passes."""
    __tracebackhide__ = True  # pytest then points at the caller
    if not (comparison := compare(old, new, margin=margin)):
        raise AssertionError(f"\n{comparison}")


def _judge(scores: Match, margin: float, level: float) -> Change:
    old, new = _mean(scores.old), _mean(scores.new)
    if old is None or new is None:
        lone: Verdict = "error" if scores.record["status"] == "error" else "skipped"
        verdict = "missing" if scores.old else "new" if scores.new else lone
        return Change(scores.record, verdict, old, new, note=scores.note)

    noise, how = _noise(scores, level)
    low, high = new - old - (noise or 0), new - old + (noise or 0)
    verdict = "worse" if high < -margin else "better" if low > margin else "ok"
    doubt = "fell by more than the margin, but not beyond noise" * (new - old < -margin <= high)
    note = "; ".join(filter(None, [doubt, how, scores.note, *_caveats(scores.old, scores.new)]))
    return Change(scores.record, verdict, old, new, None if noise is None else (low, high), note)


def _mean(records: Sequence[Record]) -> float | None:
    return float(np.mean([record["value"] for record in records])) if records else None


def _halves(records: Sequence[Record]) -> Array:
    return np.mean(np.array([record["details"].get("halves", []) for record in records], float), axis=0)


def _noise(scores: Match, level: float) -> tuple[float | None, str]:
    """Half the width of the difference's interval, and how it was found if not in the usual way."""
    old, new = _halves(scores.old), _halves(scores.new)
    if scores.old[0]["provenance"]["seed"] == scores.new[0]["provenance"]["seed"]:
        # A split depends on the seed and its own number alone, so a shorter run's are a longer run's first.
        shared = min(len(old), len(new))
        noise = margin_of_error(new[:shared] - old[:shared], level)
        if noise is not None:
            noise = max(noise, _luck(scores, level))
        how = f"paired on the {shared // 2} splits that both have" * (len(old) != len(new))
    else:
        one, other = margin_of_error(old, level), margin_of_error(new, level)
        noise = None if one is None or other is None else math.hypot(one, other)
        how = "unpaired and so less sensitive, because the seeds differ"
    return noise, "no estimate of noise, so the margin alone decides" if noise is None else how


def _luck(scores: Match, level: float) -> float:
    """k-means can jump to another optimum on the whole sample and on few halves. Its seeds then disagree."""
    old, new = (side[0]["details"].get("seed_values", []) for side in (scores.old, scores.new))
    if len(old) != len(new) or len(old) < 2:
        return 0.0
    return NormalDist().inv_cdf((1 + level) / 2) * stdev(np.subtract(new, old).tolist()) / math.sqrt(len(old))


def _caveats(old: Sequence[Record], new: Sequence[Record]) -> Iterator[str]:
    before, now = (min(record["details"].get("coverage", 1) for record in side) for side in (old, new))
    if before != now:
        yield f"scored on other items: coverage was {before:.1%} and is {now:.1%}"
    if old[0]["layer"] != new[0]["layer"]:
        yield f"the layer was {old[0]['layer']}"
    if old[0]["provenance"]["task_options"] != new[0]["provenance"]["task_options"]:
        yield "the task's options differ"
