"""The board as one HTML page that asks the network for nothing, and the data that its scripts draw from.

All that is needed only on request is compressed, to keep the page light.
"""

import base64
import gzip
import json
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2
import numpy as np

from align_eval._results import Record, ResultSet
from align_eval._results.paired import Term, differences, weighted
from align_eval.core import Chart
from align_eval.leaderboard._commands import reproducing
from align_eval.leaderboard._figures.colours import colours
from align_eval.leaderboard._names import non_empty, number, sentences
from align_eval.leaderboard._render.curves import Point, curves
from align_eval.leaderboard._render.latex import latex_blocks
from align_eval.leaderboard._render.text_formats import csv_blocks, markdown_blocks
from align_eval.leaderboard._tables.board import BETWEEN_MODELS, LIKENESS, RULES, Board
from align_eval.leaderboard._tables.overview import Overview
from align_eval.leaderboard._tables.shown import ShownTable, shown_overview, shown_table
from align_eval.leaderboard._tables.table import OVERALL, Table

MANUAL = "manual/index.html"
"""Where `mkdocs build` puts the manual, seen from the page."""

_Json = dict[str, Any]
_FREEDOMS = 400


def page(
    board: Board,
    figures: Sequence[tuple[Chart, bytes]],
    backends: Mapping[str, str],
    *,
    with_files: bool,
    with_manual: bool,
) -> str:
    """`figures` holds each chart's SVG. The page may link to the files in figures/, and to the manual."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    first = board.overviews[0] if board.overviews else None
    used = {_backend(record) for record in board.models.values()}
    text = environment.get_template("page.html").render(
        data=_page_data(board, figures, with_files),
        measured=_measured(first),
        leaders=_leaders(first),
        first_table=shown_overview(first) if first else shown_table(board.tasks[0]),
        backends={name: text for name, text in backends.items() if name in used},
        manual=with_manual and MANUAL,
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


def _backend(record: Record) -> str:
    return (record.provenance.model.spec or record.model).partition(":")[0]


def _facts(record: Record) -> str:
    model = record.provenance.model
    size = model.reported("parameters")
    facts = non_empty(
        model.spec != record.model and model.spec,
        size and f"{size:,} parameters",
        model.reported("architecture") and f"with the architecture {model.reported('architecture')}",
    )
    return ", ".join(facts)


def _page_data(board: Board, figures: Sequence[tuple[Chart, bytes]], with_files: bool) -> _Json:
    from scipy.special import stdtrit

    models = board.models
    return {
        "models": [
            {"name": name, "colour": colour, "control": record.is_control}
            | {"backend": _backend(record), "facts": _facts(record)}
            for (name, record), colour in zip(models.items(), colours(models).values(), strict=True)
        ],
        "tables": [_table(table, models) for table in board.tables],
        "grids": [_overview(overview, models, board.results) for overview in board.overviews],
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


def _shown(shown: ShownTable, records: Mapping[str, Sequence[Record]], models: Mapping[str, Record]) -> _Json:
    """The screen's cells and the downloads. `records` holds what is behind each row."""
    places, names = {model: at for at, model in enumerate(models)}, shown.titles.index("Model")
    rows = [row[names].text for row in shown.rows]
    return {
        "id": shown.id,
        "title": shown.title,
        "about": shown.about,
        "columns": shown.titles,
        "models": [places[model] for model in rows],
        "cells": [[None if at == names else cell.text for at, cell in enumerate(row)] for row in shown.rows],
        "packed": _packed(
            {
                "files": {"csv": csv_blocks(shown), "tex": latex_blocks(shown), "md": markdown_blocks(shown)},
                "commands": [reproducing(records[model], known=models) for model in rows],
                "provenance": [_provenance(records[model]) for model in rows],
            }
        ),
    }


def _table(table: Table, models: Mapping[str, Record]) -> _Json:
    shown = shown_table(table)
    # Folders that disagree give one model several rows, which one command made.
    records = {row.model: row.records for row in table.rows}
    return _shown(shown, records, models) | {"between": table.between_models, "suite": table.task == OVERALL}


def _provenance(records: Sequence[Record]) -> object:
    provenance = records[0].provenance.to_dict()
    provenance.pop("suites", None)
    return provenance if len(records) == 1 else provenance["model"]


def _overview(overview: Overview, models: Mapping[str, Record], results: ResultSet) -> _Json:
    """Its `measures` are the means and then the tasks. `margins`, `curves` and `layers` have each model's of each."""
    shown, columns = shown_overview(overview), [*(None for _ in overview.means), *overview.columns]
    lower = [bool(column and overview.is_lower(column)) for column in columns]
    if overview.overall:
        records = {row.model: row.records for row in overview.overall.rows}
    else:
        records = {
            model: [
                column.by_model[model].records[0] for column in overview.columns if model in column.by_model
            ]
            for model in overview.terms
        }
    by_layer = {model: list(curves(overview, model, results)) for model in overview.terms}
    margins = [
        differences([weighted(terms, weights) or () for terms in overview.terms.values()], [()])[1][:, 0]
        for weights in overview.weights
    ]
    return _shown(shown, records, models) | {
        "key": shown.key,
        "between": overview.between_models,
        "tables": [column.id for column in overview.columns],
        "best": [[at for at, cell in enumerate(row) if cell.best] for row in shown.rows],
        "foot": [[cell.text for cell in row] for row in shown.foot],
        "starts": shown.starts,
        "measures": [
            {"column": at, "weights": weights, "lower": is_lower, "hint": _hint(column)}
            for at, weights, is_lower, column in zip(
                shown.measures, overview.weights, lower, columns, strict=True
            )
        ],
        "terms": [[_term(term) for term in terms] for terms in overview.terms.values()],
        "margins": np.nan_to_num(margins).T.round(3).tolist(),
        "curves": [[[_rounded(point) for point in curve] for curve in own] for own in by_layer.values()],
        "layers": [
            [_best_layer(model, *each) for each in zip(own, columns, lower, strict=True)]
            for model, own in by_layer.items()
        ],
    }


def _hint(column: Table | None) -> str:
    return sentences(column.title, column.records[0].provenance.task_description) if column else ""


def _rounded(point: Point) -> list[object]:
    return [point.layer, *(round(float(each), 3) for each in point[1:])]


def _best_layer(model: str, curve: Sequence[Point], column: Table | None, is_lower: bool) -> object:
    """The published scores that the package carries have no curves, but name their peaks."""
    if len(curve) > 1 or (curve and curve[0].layer == "static"):
        return (min if is_lower else max)(curve, key=lambda point: point.value).layer
    row = column and column.by_model.get(model)
    return row.records[0].details.layer if row else None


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
