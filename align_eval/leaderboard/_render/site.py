"""The board as one HTML page that asks the network for nothing, and the data that its scripts draw from.

All that is needed only on request is compressed, to keep the page light.
"""

import base64
import gzip
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jinja2
import numpy as np

from align_eval._results import Record, ResultSet
from align_eval._results.paired import Term, total
from align_eval.core import Chart
from align_eval.leaderboard._commands import reproducing
from align_eval.leaderboard._figures.colours import colours
from align_eval.leaderboard._names import number, sentences
from align_eval.leaderboard._render import latex
from align_eval.leaderboard._render.text_formats import comma_separated, csv_text
from align_eval.leaderboard._tables.board import BETWEEN_MODELS, LIKENESS, RULES, Board
from align_eval.leaderboard._tables.overview import Overview
from align_eval.leaderboard._tables.table import OVERALL, Row, Table

_Json = dict[str, Any]
_FREEDOMS = 400


def page(board: Board, figures: Sequence[tuple[Chart, bytes]], with_files: bool) -> str:
    """`figures` holds each chart's SVG. `with_files` adds links to the files in figures/."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    first = board.overviews[0] if board.overviews else None
    text = environment.get_template("page.html").render(
        data=_page_data(board, figures, with_files),
        measured=_measured(first),
        leaders=_leaders(first),
        first_table=(first and first.overall) or board.tasks[0],
        rules=RULES,
        between_models=BETWEEN_MODELS,
        likeness=LIKENESS,
    )
    return text.encode(
        "ascii", "xmlcharrefreplace"
    ).decode()  # which standard output can take in any encoding


def _measured(overview: Overview | None) -> str:
    if overview is None:
        return "No score in these results can be ranked."
    tasks = list(dict.fromkeys(column.task for column in overview.columns))
    against = "those of other models" if overview.between_models else "reference data"
    domains = [name.lower() for name in list(overview.means)[1:]]
    return sentences(
        overview.description,
        f"The vectors that a model gives to words and sentences are compared with {against}, on "
        + (f"{len(tasks)} tasks" if len(tasks) > 3 else ", ".join(tasks))
        + (f" in {len(domains)} domains: {', '.join(domains)}" if domains else ""),
    )


def _leaders(overview: Overview | None) -> str:
    if overview is None:
        return ""
    table = overview.overall or overview.columns[0]
    ranked = sorted(((row.rank, row) for row in table.rows if row.rank), key=lambda each: each[0].place)
    if not ranked:
        return f"No model is ranked on {overview.title}."
    (_, leader), *rest = ranked
    close = [row.model for rank, row in rest if rank.best == 1]
    title, aside = (
        overview.title if overview.overall else table.title,
        ", a control," if leader.control else "",
    )
    more = f" and {len(close) - 3} more" if len(close) > 3 else ""
    control = next((row for _, row in rest if row.control), None)
    return sentences(
        f"{leader.model}{aside} leads on {title}, with {number(leader.value)}",
        close and f"{', '.join(close[:3])}{more} could be first too",
        control and f"The best control, {control.model}, has {number(control.value)}",
    )


def _page_data(board: Board, figures: Sequence[tuple[Chart, bytes]], with_files: bool) -> _Json:
    from scipy.special import stdtrit

    models = board.models
    places = {model: at for at, model in enumerate(models)}
    return {
        "models": [
            {"name": model, "colour": colour, "control": models[model].is_control}
            for model, colour in colours(models).items()
        ],
        "tables": [_table(table, places, board.results) for table in board.tables],
        "grids": [_overview(overview, places) for overview in board.overviews],
        "unscored": [
            overview.overall.id
            for overview in board.suites
            if overview.overall and overview not in board.overviews
        ],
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


def _table(table: Table, places: Mapping[str, int], results: ResultSet) -> _Json:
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
        "curves": [list(_curve(row, table, results)) if is_a_task else [] for row in table.rows],
        "scale": "adjusted for chance" if table.adjusted else table.records[0].metric,
        "ceiling": table.ceiling(adjust=table.adjusted) if is_a_task else None,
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
    provenance = row.records[0].provenance.to_dict()
    provenance.pop("suites", None)
    return provenance if whole else provenance["model"]


def _curve(row: Row, table: Table, results: ResultSet) -> Iterator[list[float]]:
    """The row's score at each layer, as depth, value and margin. A model with one layer gives a level line."""
    (main,) = row.records

    def point(depth: float, record: Record) -> list[float]:
        value, high = record.value, record.ci_high
        if table.adjusted:
            value, high = record.adjusted(value), record.adjusted(high)
        if value is None:
            return []
        return [round(each, 3) for each in (depth, value, 0 if high is None else abs(high - value))]

    curve = [record for record in results.curve(main) if not record.disputed_in]
    if not curve and "static" in (main.layer, main.details.layer):
        return filter(None, [point(0, main), point(1, main)])
    return filter(None, sorted(point(record.depth or 0, record) for record in curve))


def _overview(overview: Overview, places: Mapping[str, int]) -> _Json:
    """`measures` are the means and then the columns, each with the weight that it gives every column."""
    count = len(overview.columns)
    measures = [*overview.means.items(), *zip(overview.labels, np.eye(count).tolist(), strict=True)]
    found = [column.by_model for column in overview.columns]
    overall = overview.overall.by_model if overview.overall else {}
    ceilings = overview.ceilings
    tops = [
        None
        if any(weight and top is None for weight, top in zip(weights, ceilings, strict=True))
        else sum(weight * (top or 0) for weight, top in zip(weights, ceilings, strict=True))
        for _, weights in measures
    ]
    values = {model: _values(overview, model, overall.get(model)) for model in overview.terms}
    titles = [title for title, _ in measures]
    lines: list[dict[str, object]] = [
        {"model": model}
        | ({"rank": str(overall[model].rank or "")} if overall else {})
        | dict(zip(titles, own, strict=True))
        for model, own in values.items()
    ]
    return {
        "id": overview.overall.id
        if overview.overall
        else "between-models"
        if overview.between_models
        else "tasks",
        "title": overview.title,
        "about": overview.about,
        "between": overview.between_models,
        "ranked": bool(overview.overall),
        "tables": [column.id for column in overview.columns],
        "lower": [
            not overview.overall and not c.adjusted and c.records[0].better == "lower"
            for c in overview.columns
        ],
        "measures": measures,
        "ceilings": [number(top) for top in tops],
        "models": [places[model] for model in overview.terms],
        "cells": [
            [*map(number, own[: len(overview.means)])]
            + [
                _marked(value, rows.get(model))
                for value, rows in zip(own[len(overview.means) :], found, strict=True)
            ]
            for model, own in values.items()
        ],
        "terms": [[_term(term) for term in terms] for terms in overview.terms.values()],
        "packed": _packed({"csv": csv_text(lines), "tex": latex.document([latex.models_by_tasks(overview)])}),
    }


def _values(overview: Overview, model: str, row: Row | None) -> list[float | None]:
    """The means as the suite's table has them, which withholds those that lack a score; then the columns."""
    means = [
        row.value if name == OVERALL else row.beside[name].number if name in row.beside else None
        for name in overview.means
        if row
    ]
    return [*means, *(total([term]) if term else None for term in overview.terms[model])]


def _marked(value: float | None, row: Row | None) -> str:
    return "n/a" if row and row.records[0].status == "not_applicable" else number(value)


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
