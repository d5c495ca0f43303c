"""Models by tasks: several task tables side by side, with any means over them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from align_eval.leaderboard._names import task_label
from align_eval.leaderboard._tables import scores
from align_eval.leaderboard._tables.ranking import Standing, Term
from align_eval.leaderboard._tables.table import Row, Table


@dataclass(kw_only=True, eq=False)
class Grid:
    title: str
    about: str
    description: str = ""
    columns: Sequence[Table]
    terms: Mapping[str, Sequence[Term | None]]
    """For each model, in the order shown, what its score in each column counts as."""
    means: Mapping[str, Sequence[float]] = field(default_factory=dict)
    """For the overall score and then each domain, the weight of each column."""
    overall: Table | None = None
    """A suite's ranked table. With one, every term is adjusted for chance."""

    @property
    def between_models(self) -> bool:
        return all(column.between_models for column in self.columns)

    @property
    def labels(self) -> list[str]:
        """Each column's task, and as much more as tells it from the other columns."""
        firsts = [column.rows[0].records[0] for column in self.columns]
        forms = [
            (task_label(first), f"{task_label(first)}: {first['metric']}", column.title)
            for first, column in zip(firsts, self.columns, strict=True)
        ]
        every = [label for form in forms for label in set(form)]
        return [next((label for label in form if every.count(label) == 1), form[-1]) for form in forms]

    @property
    def ceilings(self) -> list[float | None]:
        """Each column's, on the scale of its terms."""
        return [
            scores.table_ceiling(column.records, adjust=bool(self.overall) or column.adjusted)
            for column in self.columns
        ]


def weighted(terms: Sequence[Term | None], weights: Sequence[float]) -> Standing | None:
    """None if a term that has weight is lacking."""
    counted = [term and term.scaled(weight) for term, weight in zip(terms, weights, strict=True) if weight]
    return [term for term in counted if term] if all(counted) else None


def rows_by_model(table: Table) -> dict[str, Row]:
    return {row.model: row for row in table.rows}


def other_grids(tables: Sequence[Table], suites: Sequence[Grid]) -> Iterator[Grid]:
    """The tasks that are in no suite's grid: those against data, and those between models."""
    taken = {column for grid in suites for column in grid.columns}
    left = [table for table in tables if table not in taken and any(row.rank for row in table.rows)]
    for between in (False, True):
        if columns := [table for table in left if table.between_models == between]:
            found = [rows_by_model(column) for column in columns]
            terms = {
                model: [_term(rows.get(model), c.adjusted) for rows, c in zip(found, columns, strict=True)]
                for model in dict.fromkeys(model for rows in found for model in rows)
            }
            title = "Other tasks" if any(grid.between_models == between for grid in suites) else "Tasks"
            about = "Each task's main score, on the scale on which it is ranked. They are not averaged."
            yield Grid(title=title + " between models" * between, about=about, columns=columns, terms=terms)


def _term(row: Row | None, adjust: bool) -> Term | None:
    return scores.term(row.records[0], row.parts, adjust=adjust) if row and row.rank else None
