"""A model's scores layer by layer, as the page draws them: on the scale of its table of models by tasks."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from align_eval._results import Record, ResultSet, SuiteScore
from align_eval._results.paired import differences, weighted
from align_eval.leaderboard._tables.overview import Overview


class Point(NamedTuple):
    layer: int | str
    depth: float
    value: float
    margin: float


def curves(overview: Overview, model: str, results: ResultSet) -> Iterator[list[Point]]:
    """One for each mean, and then for each task. A model with one layer has one point, at `static`."""
    score = overview.scores.get(model)
    yield from (score and _of_means(score, list(overview.means)[1:])) or ([] for _ in overview.means)
    for column in overview.columns:
        row, adjust = column.by_model.get(model), bool(overview.overall) or column.adjusted
        yield _of_a_task(row.records[0], results, adjust) if row else []


def _of_means(score: SuiteScore, domains: Sequence[str]) -> list[list[Point]]:
    """Only a suite that is scored at one layer has a mean at each."""
    if score.at_layer is None or score.doubt or score.lacking:
        return []
    at_layers = [score.at(layer) for layer in score.layers]
    depths = [max(record.depth or 0 for record in each.records) for each in at_layers]
    found = []
    for domain in (None, *domains):
        weights = score.weights(domain)
        sums = [weighted(each.terms, weights) for each in at_layers]
        values, margins = differences([terms or () for terms in sums], [()])
        points = map(Point, score.layers, depths, values[:, 0], np.nan_to_num(margins[:, 0]))
        found.append([point for point, terms in zip(points, sums, strict=True) if terms])
    return found


def _of_a_task(main: Record, results: ResultSet, adjust: bool) -> list[Point]:
    def point(layer: int | str, record: Record) -> Iterator[Point]:
        value, high = record.value, record.ci_high
        if adjust:
            value, high = record.adjusted(value), record.adjusted(high)
        if value is not None and not record.disputed_in:
            yield Point(layer, record.depth or 0, value, 0 if high is None else abs(high - value))

    if not (curve := results.curve(main)) and "static" in (main.layer, main.details.layer):
        return list(point("static", main))
    points = [each for record in curve for each in point(record.layer, record)]
    return sorted(points, key=lambda each: each.depth)
