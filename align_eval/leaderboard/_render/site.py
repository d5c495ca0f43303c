"""The board as one HTML page that asks the network for nothing."""

from collections.abc import Sequence

import jinja2

from align_eval.leaderboard._figures.charts import Chart
from align_eval.leaderboard._names import number, sentences
from align_eval.leaderboard._render.site_data import page_data
from align_eval.leaderboard._tables.board import BETWEEN_MODELS, LIKENESS, RULES, Board
from align_eval.leaderboard._tables.overview import Overview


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
        data=page_data(board, figures, with_files),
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
