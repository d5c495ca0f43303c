"""The paired test between models' scores, or between weighted sums of them.

Every model meets the same halves of a task, so the difference of two scores has halves too, and an interval.
"""

import itertools
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple, TypeAlias

import numpy as np

from align_eval._results.grouping import grouped
from align_eval._results.record import Record
from align_eval.core import Array


class Term(NamedTuple):
    """What one score adds to a sum."""

    task: str
    seed: int | None
    parts: Mapping[str, Array]
    """For each reference model, or for "": the value, then the gap between the halves of each split."""

    @classmethod
    def of(cls, record: Record, parts: Sequence[Record], *, adjust: bool, penalty: float = 0.0) -> "Term":
        """The score, raw or adjusted for chance. `parts` are its scores against each reference of a panel.

        `penalty` is subtracted from it, and is a share of the way from chance to the perfect score.
        """
        headroom, numbers = record.headroom or 1.0, {}
        for part in parts or [record]:
            zero, unit = (part.chance or 0.0, headroom) if adjust else (0.0, 1.0)
            value = (part.value or 0.0) - zero - penalty * headroom
            name = (part.provenance.reference or part.reference) if part.between_models else ""
            numbers[name] = np.array([value, *gaps(part.details.halves or [None, None])]) / unit
        return cls(record.task, record.provenance.seed, numbers)

    def scaled(self, factor: float) -> "Term":
        return self._replace(parts={name: factor * part for name, part in self.parts.items()})


Sum: TypeAlias = Sequence[Term]
"""Errors on the same halves of one task add split by split, and all others as independent."""

_Gaps: TypeAlias = dict[tuple[str, int | None, int], Array]
"""For each task, seed and number of splits: sums x splits."""


class Estimated(NamedTuple):
    value: float
    margin: float | None
    """Half its interval, if there are halves to give one."""


class PairedTests(NamedTuple):
    """For rows x columns of sums: the difference, its standard error (or NaN) and its degrees of freedom."""

    lead: Array
    error: Array
    freedom: Array

    def margin(self, level: float = 0.95) -> Array:
        """Half the width of each difference's interval."""
        from scipy.special import stdtrit

        return np.where(self.error == 0, 0.0, stdtrit(self.freedom, (1 + level) / 2) * self.error)

    @property
    def p(self) -> Array:
        """The two-sided p-value of each difference, which is NaN where there is no test."""
        from scipy.special import stdtr

        with np.errstate(divide="ignore", invalid="ignore"):
            t = abs(self.lead) / self.error
        return np.where(self.error == 0, self.lead == 0, 2 * stdtr(self.freedom, -t))


def holm(p: Array) -> Array:
    """Holm's adjusted p-values. Those under a level keep the risk of any false finding under that level."""
    order = np.argsort(p)
    adjusted = np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return adjusted.clip(max=1)


def coverage_penalty(record: Record) -> float:
    """What the adjusted score loses when the items that it lacks count as -1, though it stops at chance.

    If they counted as chance, a model would still gain by dropping the items that it gets wrong.
    """
    score = record.adjusted(record.value) or 0.0
    return min((1 - record.details.coverage) * (1 + score), max(score, 0.0))


def weighted(terms: Sequence[Term | None], weights: Sequence[float]) -> Sum | None:
    """The weighted sum, or None if a term that has weight is lacking."""
    counted = [term and term.scaled(weight) for term, weight in zip(terms, weights, strict=True) if weight]
    return [term for term in counted if term] if all(counted) else None


def gaps(halves: Sequence[float | None] | Array) -> Array:
    """The difference between the two halves of each split. It is NaN where either has no value."""
    return np.diff(np.array(halves, float).reshape(-1, 2)).ravel()


def total(terms: Sum) -> float:
    return sum(fmean(part[0] for part in term.parts.values()) for term in terms)


def difference(mine: Sum, theirs: Sum, level: float = 0.95) -> Estimated:
    lead, margin = (each.item() for each in differences([mine], [theirs], level))
    return Estimated(lead, None if np.isnan(margin) else margin)


def estimates(sums: Sequence[Sum]) -> list[Estimated]:
    """Each sum's value, and half its 95% interval."""
    return [difference(terms, ()) for terms in sums]


def differences(rows: Sequence[Sum], columns: Sequence[Sum], level: float = 0.95) -> tuple[Array, Array]:
    """Each row minus each column, and half its interval (or NaN)."""
    found = tests(rows, columns)
    return found.lead, found.margin(level)


def tests(rows: Sequence[Sum], columns: Sequence[Sum]) -> PairedTests:
    """Each row against each column, on the references that both met."""
    leads, errors, freedoms = np.empty((3, len(rows), len(columns)))
    by_references = (
        grouped(range(len(side)), [*map(_references, side)].__getitem__) for side in (rows, columns)
    )
    for (mine, at_rows), (theirs, at_columns) in itertools.product(*(side.items() for side in by_references)):
        shared = mine & theirs if mine and theirs else mine | theirs
        row_values, row_gaps = _stacked([rows[at] for at in at_rows], shared)
        column_values, column_gaps = _stacked([columns[at] for at in at_columns], shared)
        block = np.ix_(at_rows, at_columns)
        leads[block] = row_values[:, None] - column_values
        errors[block], freedoms[block] = _errors(row_gaps, column_gaps, len(at_rows), len(at_columns))
    return PairedTests(leads, errors, freedoms)


def _references(terms: Sum) -> frozenset[str]:
    return frozenset(name for term in terms for name in term.parts if name)


def _stacked(sums: Sequence[Sum], shared: frozenset[str]) -> tuple[Array, _Gaps]:
    values = np.zeros(len(sums))
    stacked: _Gaps = {}
    for at, terms in enumerate(sums):
        for task, seed, parts in terms:
            kept = [part for name, part in parts.items() if not name or name in shared]
            mean = sum(kept[1:], kept[0]) / len(kept) if kept else np.full(2, np.nan)
            values[at] += mean[0]
            if (halves := (task, seed, len(mean) - 1)) not in stacked:
                stacked[halves] = np.zeros((len(sums), len(mean) - 1))
            stacked[halves][at] += mean[1:]
    return values, stacked


def _errors(ours: _Gaps, theirs: _Gaps, rows: int, columns: int) -> tuple[Array, Array]:
    """`_intervals.standard_error` for all pairs at once, joined over tasks by Welch and Satterthwaite."""
    variance, spread = np.zeros((2, rows, columns))
    with np.errstate(divide="ignore", invalid="ignore"):
        for halves in ours | theirs:
            splits = halves[2]
            a, b = ours.get(halves, np.zeros((rows, splits))), theirs.get(halves, np.zeros((columns, splits)))
            in_a, in_b, a, b = 1.0 - np.isnan(a), 1.0 - np.isnan(b), np.nan_to_num(a), np.nan_to_num(b)
            known, squares = in_a @ in_b.T, a**2 @ in_b.T + in_a @ b.T**2 - 2 * a @ b.T
            share = np.where(2 * known < splits, np.nan, squares.clip(0) / known / 4)
            variance += share
            spread += share**2 / known
        return np.sqrt(variance), variance**2 / spread
