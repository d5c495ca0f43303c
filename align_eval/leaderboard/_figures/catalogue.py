"""Collects every chart that the records allow: the board's own, and those that plugins' figures draw."""

import logging
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from align_eval._results import Record
from align_eval.core import Chart, Figure, Frame
from align_eval.leaderboard._figures.colours import colours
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
"""More models than this cannot be told apart in one chart."""


def charts(board: Board, figures: Collection[Figure]) -> list[Chart]:
    """The charts in the order of the page, under names that are fit for files."""
    models = board.models
    hidden, palette = _models_to_hide(models), colours(models)
    # A hidden model's scores are needed only where they are averaged, or drawn by training step.
    records = [
        r for r in board.results if r.model not in hidden or r.between_models or r.main or r.layer == "peak"
    ]
    by_name: dict[str, Chart] = {}
    for chart in _every_chart(board, records, figures):
        chart = _without(hidden, replace(chart, name=re.sub(r"[^\w.-]+", "_", chart.name), colours=palette))
        if not chart.data.empty and by_name.setdefault(chart.name, chart) is not chart:
            log.warning("Skipped the chart '%s': an earlier one has the name %s.", chart.title, chart.name)
    return list(by_name.values())


def _every_chart(board: Board, records: Sequence[Record], figures: Collection[Figure]) -> Iterator[Chart]:
    for overview in board.overviews:
        yield from suite_chart(overview)
    reserved = {metric for figure in figures for metric in figure.own_metrics}
    scores = frame_of([record for record in records if record.metric not in reserved])
    if not scores.empty:
        places = scores.model.map({model: place for place, model in enumerate(board.models)})
        scores = (
            scores.assign(place=places).sort_values(["task", "place"], kind="stable").drop(columns="place")
        )
        yield from _by_scope(scores, [figure for figure in figures if not figure.own_metrics])
    for figure in figures:
        yield from _draw([figure], frame_of([r for r in records if r.metric in figure.own_metrics]))


def _by_scope(scores: Frame, figures: Sequence[Figure]) -> Iterator[Chart]:
    """Draw each protocol and each set of settings apart, and say which it is in the charts' names and titles."""

    def draw(scope: str, rows: Frame) -> Iterator[Chart]:
        return _draw((figure for figure in figures if figure.scope == scope), rows)

    for protocol, rows in scores[scores.against == "data"].groupby("protocol"):
        for chart in (*score_charts(rows), channel_chart(rows), *draw("data", rows)):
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


def _models_to_hide(models: dict[str, Record]) -> set[str]:
    """If there are too many models, hide all but the leaders, the controls, and checkpoints at even intervals."""
    steps = checkpoints(models.values())
    others = [model for model, record in models.items() if model not in steps and not record.is_control]
    if len(steps) + len(others) <= MOST_MODELS:
        return set()
    log.warning(
        "A figure shows at most %d models. For others, give it a folder of their results.", MOST_MODELS
    )
    spaced = {
        steps[at] for at in np.linspace(0, len(steps) - 1, min(len(steps), MOST_MODELS // 2), dtype=int)
    }
    return set(steps) - spaced | set(others[MOST_MODELS - len(spaced) :])


def _without(hidden: set[str], chart: Chart) -> Chart:
    """Drop the hidden models' rows. A mean over models names none, and so stays."""
    if "model" not in chart.data or not (is_hidden := chart.data.model.isin(hidden)).any():
        return chart
    note = f"At most {MOST_MODELS} models are drawn: the leaders, and checkpoints at even intervals."
    return replace(chart, data=chart.data[~is_hidden], caption=f"{chart.caption} {note}")
