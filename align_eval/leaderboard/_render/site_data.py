"""What the page's scripts draw from. All that is needed only on request is compressed, to keep the page light."""

import base64
import gzip
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from align_eval._records import Record, footing
from align_eval.leaderboard._figures.charts import Chart
from align_eval.leaderboard._figures.colours import colours
from align_eval.leaderboard._names import number
from align_eval.leaderboard._render import latex
from align_eval.leaderboard._render.text_formats import comma_separated, csv_text
from align_eval.leaderboard._select.merge import grouped, is_control, is_disputed
from align_eval.leaderboard._tables import scores
from align_eval.leaderboard._tables.board import Board
from align_eval.leaderboard._tables.commands import reproducing
from align_eval.leaderboard._tables.grid import Grid, rows_by_model
from align_eval.leaderboard._tables.ranking import Term, total
from align_eval.leaderboard._tables.table import OVERALL, Row, Table

_Json = dict[str, Any]
_Layers = Mapping[tuple[str, str, str], list[Record]]
"""The scores at each layer, by task, model and metric."""
_FREEDOMS = 400


def page_data(board: Board, figures: Sequence[tuple[Chart, bytes]], with_files: bool) -> _Json:
    from scipy.special import stdtrit

    models = board.models
    places = {model: at for at, model in enumerate(models)}
    layers = grouped(
        (
            r
            for r in board.records
            if r.get("depth") is not None and r["value"] is not None and not is_disputed(r)
        ),
        lambda record: (record["task"], record["model"], record["metric"]),
    )
    return {
        "models": [
            {"name": model, "colour": colour, "control": is_control(models[model])}
            for model, colour in colours(models).items()
        ],
        "tables": [_table(table, places, layers) for table in board.tables],
        "grids": [_grid(grid, places) for grid in board.grids],
        "unscored": [grid.overall.id for grid in board.suites if grid.overall and grid not in board.grids],
        "figures": [
            {
                "id": chart.name,
                "title": chart.title,
                "caption": chart.caption,
                "packed": _packed(svg.decode()),
            }
            for chart, svg in figures
        ],
        "files": with_files,
        "quantiles": stdtrit(np.arange(1, _FREEDOMS + 1), 0.975).round(4).tolist(),
    }


def _table(table: Table, places: Mapping[str, int], layers: _Layers) -> _Json:
    columns = table.columns
    texts = zip(*([cell.text for cell in cells] for title, cells in columns if title != "Model"), strict=True)
    is_a_task = table.task != OVERALL
    return {
        "id": table.id,
        "title": table.title,
        "about": table.about,
        "between": table.between_models,
        "columns": [title for title, _ in columns],
        "models": [places[row.model] for row in table.rows],
        "cells": list(texts),
        "curves": [list(_curve(row, table, layers)) if is_a_task else [] for row in table.rows],
        "scale": "adjusted for chance" if table.adjusted else table.records[0]["metric"],
        "ceiling": scores.table_ceiling(table.records, adjust=table.adjusted) if is_a_task else None,
        "packed": _packed(
            {
                "csv": comma_separated([table]),
                "tex": latex.document([latex.ranked_table(table)]),
                "commands": [reproducing(row.records) for row in table.rows],
                "provenance": [_provenance(row, is_a_task) for row in table.rows],
            }
        ),
    }


def _provenance(row: Row, whole: bool) -> object:
    provenance = row.records[0]["provenance"]
    return (
        {name: value for name, value in provenance.items() if name != "suites"}
        if whole
        else provenance["model"]
    )


def _curve(row: Row, table: Table, layers: _Layers) -> Iterator[list[float]]:
    """The row's score at each layer, as depth, value and margin. A model with one layer gives a level line."""
    (head,) = row.records

    def point(depth: float, record: Record) -> list[float]:
        value, high = (
            scores.adjusted(record, each) if table.adjusted else each
            for each in (record["value"], record["ci_high"])
        )
        return (
            []
            if value is None
            else [round(each, 3) for each in (depth, value, 0 if high is None else abs(high - value))]
        )

    def sameness(record: Record) -> tuple[object, ...]:
        params = {"match": "depth"} | record["params"]
        return (
            params,
            record["condition"],
            record["reference"],
            record["provenance"].get("reference"),
            footing(record),
        )

    wanted = sameness(head)
    found = [
        r for r in layers.get((head["task"], head["model"], head["metric"]), ()) if sameness(r) == wanted
    ]
    points = sorted(point(record["depth"] or 0, record) for record in found)
    is_flat = head["details"].get("layer", head["layer"]) == "static" and not found
    yield from filter(None, [point(0, head), point(1, head)] if is_flat else points)


def _grid(grid: Grid, places: Mapping[str, int]) -> _Json:
    """`measures` are the means and then the columns, each with the weight that it gives every column."""
    count = len(grid.columns)
    measures = [*grid.means.items(), *zip(grid.labels, np.eye(count).tolist(), strict=True)]
    found = [rows_by_model(column) for column in grid.columns]
    overall = rows_by_model(grid.overall) if grid.overall else {}
    ceilings = grid.ceilings
    tops = [
        None
        if any(weight and top is None for weight, top in zip(weights, ceilings, strict=True))
        else sum(weight * (top or 0) for weight, top in zip(weights, ceilings, strict=True))
        for _, weights in measures
    ]
    values = {model: _values(grid, model, overall.get(model)) for model in grid.terms}
    titles = [title for title, _ in measures]
    lines: list[dict[str, object]] = [
        {"model": model}
        | ({"rank": str(overall[model].rank or "")} if overall else {})
        | dict(zip(titles, own, strict=True))
        for model, own in values.items()
    ]
    return {
        "id": grid.overall.id if grid.overall else "between-models" if grid.between_models else "tasks",
        "title": grid.title,
        "about": grid.about,
        "between": grid.between_models,
        "ranked": bool(grid.overall),
        "tables": [column.id for column in grid.columns],
        "lower": [
            not grid.overall and not c.adjusted and c.records[0]["better"] == "lower" for c in grid.columns
        ],
        "measures": measures,
        "ceilings": [number(top) for top in tops],
        "models": [places[model] for model in grid.terms],
        "cells": [
            [*map(number, own[: len(grid.means)])]
            + [
                _marked(value, rows.get(model))
                for value, rows in zip(own[len(grid.means) :], found, strict=True)
            ]
            for model, own in values.items()
        ],
        "terms": [[_term(term) for term in terms] for terms in grid.terms.values()],
        "packed": _packed({"csv": csv_text(lines), "tex": latex.document([latex.models_by_tasks(grid)])}),
    }


def _values(grid: Grid, model: str, row: Row | None) -> list[float | None]:
    """The means as the suite's table has them, which withholds those that lack a score; then the columns."""
    means = [
        row.value if name == OVERALL else row.beside[name].number if name in row.beside else None
        for name in grid.means
        if row
    ]
    return [*means, *(total([term]) if term else None for term in grid.terms[model])]


def _marked(value: float | None, row: Row | None) -> str:
    return "n/a" if row and row.records[0]["status"] == "not_applicable" else number(value)


def _term(term: Term | None) -> list[object] | None:
    """The halves that it was scored on, and its parts in units of 0.00001."""
    if term is None:
        return None
    parts = {
        name[:8]: [None if np.isnan(each) else round(each * 1e5) for each in part.tolist()]
        for name, part in term.parts.items()
    }
    return [f"{term.task} {term.seed}", parts]


def _packed(value: object) -> str:
    return base64.b64encode(gzip.compress(json.dumps(value).encode(), 6, mtime=0)).decode()
