"""Every figure that the records allow."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from align_eval._results import Record
from align_eval.leaderboard._figures.charts import Chart, Frame
from align_eval.leaderboard._figures.colours import colours
from align_eval.leaderboard._figures.concepts import concept_charts
from align_eval.leaderboard._figures.confounds import CONFOUNDS, confound_charts
from align_eval.leaderboard._figures.figure_3 import figure_3
from align_eval.leaderboard._figures.frame import checkpoints, frame_of
from align_eval.leaderboard._figures.scores import layer_grid, score_charts, suite_chart
from align_eval.leaderboard._figures.sentences import sentence_charts
from align_eval.leaderboard._tables.board import Board

log = logging.getLogger("align_eval")

MOST_MODELS = 24
"""More cannot be told apart in one figure."""


def charts(board: Board) -> list[Chart]:
    models = board.models
    hidden = _too_many(models)
    # Of a hidden model, only what is drawn by step or averaged is needed.
    records = [
        r for r in board.results if r.model not in hidden or r.between_models or r.main or r.layer == "peak"
    ]
    every = [
        *(chart for overview in board.overviews for chart in suite_chart(overview)),
        *_of_tasks(frame_of([r for r in records if r.metric not in CONFOUNDS]), list(models)),
        *confound_charts(frame_of([r for r in records if r.metric in CONFOUNDS])),
    ]
    palette = colours(models)
    named = (replace(chart, name=re.sub(r"[^\w.-]+", "_", chart.name), colours=palette) for chart in every)
    return [chart for chart in (_without(hidden, chart) for chart in named) if not chart.data.empty]


def _too_many(models: dict[str, Record]) -> set[str]:
    """All but the leaders, the controls, and checkpoints at even intervals."""
    steps = list(checkpoints(models))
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
    """A mean over models keeps them all."""
    data = chart.data
    if not hidden or "model" not in data or data.empty:
        return chart
    is_own = [
        model in hidden and any(str(name).startswith(model) for name in names)
        for model, *names in zip(data.model, data.series, data.x, data.get("panel", data.x), strict=True)
    ]
    note = f" At most {MOST_MODELS} models are drawn: the leaders, and checkpoints at even intervals." * any(
        is_own
    )
    return replace(chart, data=data[~np.array(is_own)], caption=chart.caption + note)


def _of_tasks(frame: Frame, order: Sequence[str]) -> Iterator[Chart]:
    if frame.empty:
        return
    places = frame.model.map({model: at for at, model in enumerate(order)})
    frame = frame.assign(place=places).sort_values(["task", "place"], kind="stable")
    for protocol, rows in frame[frame.against == "data"].groupby("protocol"):
        for chart in (*score_charts(rows), *concept_charts(rows)):
            yield replace(
                chart, name=f"{chart.name}_{protocol}", title=f"{chart.title} ({protocol} protocol)"
            )
    pairs = frame[frame.against == "model"]
    for setting, rows in pairs.groupby("setting"):
        suffix = "".join(f"_{value}" for value in re.findall("=([^,]*)", setting)) * (
            pairs.setting.nunique() > 1
        )
        for chart in (*sentence_charts(rows[~rows.in_grid]), layer_grid(rows)):
            yield replace(
                chart, name=chart.name + suffix, title=chart.title + f" ({setting})" * bool(setting)
            )
    yield from figure_3(pairs[~pairs.in_grid])
