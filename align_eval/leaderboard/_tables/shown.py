"""A table as a reader gets it. The page's screen and each of its downloads are made from this alone."""

from collections.abc import Sequence
from dataclasses import dataclass

from align_eval._results.paired import total
from align_eval.leaderboard._names import sentences
from align_eval.leaderboard._tables.overview import Overview
from align_eval.leaderboard._tables.suites import BELOW_CEILING
from align_eval.leaderboard._tables.table import INTERVAL, OVERALL, Cell, Row, Table, number_cell

_RANKS = "A rank is the range that paired tests leave open"


@dataclass(kw_only=True)
class ShownTable:
    id: str
    title: str
    about: str
    key: str
    """The least that a reader needs to understand the numbers, short enough for a caption."""
    titles: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    foot: Sequence[Sequence[Cell]] = ()
    """The row of noise ceilings, if there is one."""
    measures: Sequence[int] = ()
    """For models by tasks, the places of the columns that hold the means and then the tasks."""
    starts: Sequence[int] = ()
    """For a suite, the places of its first domain and its first task."""


def shown_table(table: Table) -> ShownTable:
    titles, columns = zip(*table.columns, strict=True)
    is_lower = table.task != OVERALL and not table.adjusted and table.records[0].better == "lower"
    return ShownTable(
        id=table.id,
        title=table.title,
        about=table.about,
        key=sentences(
            (table.adjusted or table.task == OVERALL) and "An overall or adjusted score is 0 at chance",
            is_lower and "Lower is better",
            "Rank" in titles and _RANKS,
        ),
        titles=titles,
        rows=list(zip(*columns, strict=True)),
    )


def shown_overview(overview: Overview) -> ShownTable:
    """A suite's rank, layer, overall score and domains, and then its tasks; or tasks alone."""
    models, overall = list(overview.terms), overview.overall
    own = dict(overall.columns) if overall else {"Model": [Cell(model) for model in models]}
    means = []
    if overall:
        ranked = [bool(row.rank) for row in overall.rows]
        for name in overview.means:
            cells = own.get("Score" if name == OVERALL else name, [Cell("-")] * len(models))
            means.append((name, _with_the_best_marked(cells, ranked)))
    tasks = []
    for at, (label, column) in enumerate(zip(overview.labels, overview.columns, strict=True)):
        rows = [*map(column.by_model.get, models)]
        cells = [_task_cell(overview, model, at, row) for model, row in zip(models, rows, strict=True)]
        if overall:
            tasks.append((label, _with_the_best_marked(cells, ranked)))
        else:
            leads = [bool(row and row.rank and row.rank.place == 1) for row in rows]
            cells = [cell._replace(best=is_first) for cell, is_first in zip(cells, leads, strict=True)]
            tasks.append((f"{label} (lower is better)" if overview.is_lower(column) else label, cells))

    def taken(*titles: str) -> list[tuple[str, list[Cell]]]:
        return [(title, own[title]) for title in titles if title in own]

    names, interval = taken("Rank", "Model", "Layer"), taken(INTERVAL)
    titles, columns = zip(
        *names, *means[:1], *interval, *means[1:], *tasks, *taken(BELOW_CEILING, "Notes"), strict=True
    )
    first_domain = len(names) + len(means[:1]) + len(interval)
    first_task = first_domain + len(means[1:])
    measures = [
        *range(len(names), len(names) + len(means[:1])),
        *range(first_domain, first_task + len(tasks)),
    ]
    foot = {titles.index("Model"): Cell("Noise ceiling")}
    foot |= dict(zip(measures, map(number_cell, overview.ceilings), strict=True))
    key = sentences(
        "Every score is adjusted so that 0 is chance" if overall else "Each task's score is on its own scale",
        any(cell.text == "n/a" for _, cells in tasks for cell in cells)
        and "n/a is a task that the model cannot do" + (", which counts as 0" if overall else ""),
        "Bold is the best of its column",
    )
    return ShownTable(
        id=overview.id,
        title=overview.title,
        about=overview.about,
        key=sentences(key, "Rank" in titles and _RANKS),
        titles=titles,
        rows=list(zip(*columns, strict=True)),
        foot=[[foot.get(at, Cell("")) for at in range(len(titles))]]
        if any(ceiling is not None for ceiling in overview.ceilings)
        else [],
        measures=measures,
        starts=[first_domain, first_task] if overall else [],
    )


def _task_cell(overview: Overview, model: str, at: int, row: Row | None) -> Cell:
    if row and row.records[0].status == "not_applicable":
        return Cell("n/a")
    term = overview.terms[model][at]
    return number_cell(total([term]) if term else None)


def _with_the_best_marked(cells: Sequence[Cell], ranked: Sequence[bool]) -> list[Cell]:
    """The best is that of the ranked rows, and any that reads the same."""
    rivals = [cell for cell, counts in zip(cells, ranked, strict=True) if counts and cell.number is not None]
    best = max(rivals, key=lambda cell: cell.number or 0).text if rivals else None
    return [
        cell._replace(best=counts and cell.text == best) for cell, counts in zip(cells, ranked, strict=True)
    ]
