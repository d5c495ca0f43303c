"""How far one main score can be trusted, and what it counts for in a rank."""

from collections.abc import Sequence

import numpy as np

from align_eval._records import Record, between_models
from align_eval.core import Array
from align_eval.leaderboard._tables.ranking import Term

LEAST_COVERAGE = 0.95
"""Below this, a score is ranked only among scores on the same items."""


def direction(record: Record) -> int:
    return -1 if record["better"] == "lower" else 1


def span(record: Record) -> float | None:
    """From chance to the perfect score. Without one, the score cannot be adjusted for chance."""
    if record["chance"] is None or direction(record) * (record["perfect"] - record["chance"]) <= 0:
        return None
    return record["perfect"] - record["chance"]


def adjusted(record: Record, value: float | None) -> float | None:
    """A value of the record's metric, on the scale where 0 is chance and 1 is perfect."""
    width = span(record)
    return None if value is None or width is None else (value - (record["chance"] or 0)) / width


def adjusted_estimate(record: Record) -> tuple[float | None, float | None, float | None]:
    """The adjusted score, and the low and high ends of its interval."""
    value, low, high = (
        adjusted(record, each) for each in (record["value"], record["ci_low"], record["ci_high"])
    )
    return (value, low, high) if direction(record) > 0 else (value, high, low)


def coverage(record: Record) -> float:
    return record["details"].get("coverage", 1.0)


def items_of(record: Record) -> str:
    """Equal for scores on the same items. A score that does not say which it lacks shares them with no other."""
    return record["details"].get("covered", record["model"]) if coverage(record) < 1 else ""


def forfeit(record: Record) -> float:
    """What the adjusted score loses when the items that it lacks count as -1, though it stops at chance.

    Counted as chance, they would still reward a model for dropping the items that it gets wrong.
    """
    score = adjusted(record, record["value"]) or 0.0
    return min((1 - coverage(record)) * (1 + score), max(score, 0.0))


def ceiling(record: Record) -> float | None:
    return value if isinstance(value := record["details"].get("noise_ceiling"), int | float) else None


def table_ceiling(records: Sequence[Record], *, adjust: bool) -> float | None:
    """That of the fullest row, since a ceiling is taken on the items that were scored."""
    if not (
        known := [record for record in records if ceiling(record) is not None and record["value"] is not None]
    ):
        return None
    fullest = max(known, key=coverage)
    return adjusted(fullest, ceiling(fullest)) if adjust else ceiling(fullest)


def is_best_layer(record: Record) -> bool:
    """Whether the layer was chosen on the items that it is scored on, which biases the score upward."""
    chosen = record["layer"] == "peak" and isinstance(record["details"].get("layer"), int)
    return chosen and not record["details"].get("cross_fitted")


def doubt(record: Record) -> str:
    """Why a value that is there cannot be relied on."""
    return record["details"].get("flag") or record["details"].get("degenerate") or ""


def absence(record: Record) -> str:
    """Why there is no value."""
    reason = str(record.get("reason", "")).partition("\n")[0][:160]
    return f"{record['status'].replace('_', ' ')}: {reason}"


def term(record: Record, parts: Sequence[Record], *, adjust: bool, loss: float = 0.0) -> Term:
    """The score, raw or adjusted for chance. `parts` are its scores against each reference of a panel."""
    width = span(record) or 1.0

    def numbers(each: Record) -> Array:
        gaps = np.diff(np.array(each["details"].get("halves") or [None] * 2, float).reshape(-1, 2)).ravel()
        value = (each["value"] or 0.0) - adjust * (each["chance"] or 0.0) - loss * width
        return np.array([value, *gaps]) / (width if adjust else 1.0)

    found = {
        each["provenance"].get("reference", each["reference"]) if between_models(each) else "": numbers(each)
        for each in parts or [record]
    }
    return Term(record["task"], record["provenance"].get("seed"), found)
