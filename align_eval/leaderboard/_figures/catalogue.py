"""Collects every chart that the records allow: the board's own, and those that plugins' figures draw."""

import logging
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from align_eval._results import Record
from align_eval.core import Chart, Figure, Frame
from align_eval.leaderboard._figures.colours import colours
from align_eval.leaderboard._figures.families import families
from align_eval.leaderboard._figures.frame import checkpoints, frame_of
from align_eval.leaderboard._figures.scores import (
    channel_chart,
    layer_grid,
    model_matrix,
    score_charts,
    suite_chart,
)
from align_eval.leaderboard._tables.board import Board

log = logging.getLogger("align_eval")

MOST_MODELS = 24
"""More models than this cannot be told apart by a legend."""
MOST_NAMED = 50
"""The limit where each model has a row of its own, or one point."""


def charts(board: Board, figures: Collection[Figure]) -> list[Chart]:
    """The charts in the order of the page, under names that are fit for files."""
    palette = colours(board.models)
    by_name: dict[str, Chart] = {}
    for chart in _every_chart(board, figures):
        chart = replace(chart, name=re.sub(r"[^\w.-]+", "_", chart.name), colours=palette)
        if not chart.data.empty and by_name.setdefault(chart.name, chart) is not chart:
            log.warning("Skipped the chart '%s': an earlier one has the name %s.", chart.title, chart.name)
    return list(by_name.values())


def _every_chart(board: Board, figures: Collection[Figure]) -> Iterator[Chart]:
    for overview in board.overviews:
        if overview.overall:
            in_order = {row.model: row.records[0] for row in overview.overall.rows}
            yield from (_with_fewer_models(chart, in_order) for chart in suite_chart(overview))
    models = board.models
    yield from (_with_fewer_models(chart, models) for chart in _task_charts(board, figures))


def _task_charts(board: Board, figures: Collection[Figure]) -> Iterator[Chart]:
    records = board.results.records
    reserved = {metric for figure in figures for metric in figure.own_metrics}
    scores = frame_of([record for record in records if record.metric not in reserved])
    if not scores.empty:
        places = scores.model.map({model: place for place, model in enumerate(board.models)})
        scores = (
            scores.assign(place=places).sort_values(["task", "place"], kind="stable").drop(columns="place")
        )
        general = [figure for figure in figures if not figure.own_metrics]
        yield from _by_scope(scores, general, families(board.models.values()))
    for figure in figures:
        yield from _draw([figure], frame_of([r for r in records if r.metric in figure.own_metrics]))


def _by_scope(scores: Frame, figures: Sequence[Figure], family: Mapping[str, str]) -> Iterator[Chart]:
    """Draw each protocol and each set of settings apart, and say which it is in the charts' names and titles."""

    def draw(scope: str, rows: Frame) -> Iterator[Chart]:
        return _draw((figure for figure in figures if figure.scope == scope), rows)

    for protocol, rows in scores[scores.against == "data"].groupby("protocol"):
        for chart in (*score_charts(rows, family), channel_chart(rows), *draw("data", rows)):
            yield replace(
                chart, name=f"{chart.name}_{protocol}", title=f"{chart.title} ({protocol} protocol)"
            )
    by_settings = scores[scores.against == "model"].groupby("settings_label")
    for label, rows in by_settings:
        values = rows.settings.iloc[0].values() if by_settings.ngroups > 1 else ()
        for chart in (*draw("model", rows), model_matrix(rows), layer_grid(rows)):
            name = "_".join([chart.name, *map(str, values)])
            yield replace(chart, name=name, title=f"{chart.title} ({label})" if label else chart.title)
    yield from draw("all", scores)


def _draw(figures: Iterable[Figure], scores: Frame) -> Iterator[Chart]:
    """A figure that raises costs only its own charts. The scores of `--layers grid` go to none of them."""
    if scores.empty or scores.in_grid.all():
        return
    for figure in figures:
        try:
            drawn = list(figure.draw(scores[~scores.in_grid].drop(columns="in_grid")))
            if not all(isinstance(chart, Chart) for chart in drawn):
                raise TypeError("its draw must return an iterable of Chart")
        except Exception as error:
            log.warning("Skipped the figure '%s': %s: %s", figure.name, type(error).__name__, error)
        else:
            yield from drawn


def _with_fewer_models(chart: Chart, models: Mapping[str, Record]) -> Chart:
    """If the chart has too many, keep the controls, the first of `models`, and checkpoints at even intervals.

    A mean over models names none, and so stays.
    """
    present = set(chart.data.model) if "model" in chart.data else set()
    rivals = [model for model, record in models.items() if model in present and not record.is_control]
    most = MOST_MODELS if chart.kind in ("lines", "bars") else MOST_NAMED
    if len(rivals) <= most:
        return chart
    steps = checkpoints(models[model] for model in rivals)
    others = [model for model in rivals if model not in steps]
    leaders = rivals[: most // 4]
    room = max(most // 4, most - len({*leaders, *others}))
    spaced = [steps[at] for at in np.linspace(0, len(steps) - 1, min(len(steps), room), dtype=int)]
    kept = list(dict.fromkeys([*leaders, *spaced, *others, *rivals]))[:most]
    which = "the leaders, and checkpoints at even intervals" if steps else "the leaders"
    return replace(
        chart,
        data=chart.data[~chart.data.model.isin(set(rivals) - set(kept))],
        caption=f"{chart.caption} Of {len(rivals)} models, {most} are drawn: {which}.",
    )
