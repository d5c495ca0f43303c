"""Models by tasks: several task tables side by side, with any means over them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from align_eval._results import SuiteScore
from align_eval._results.paired import Term
from align_eval.leaderboard._names import task_label
from align_eval.leaderboard._tables.table import Row, Table


@dataclass(kw_only=True, eq=False)
class Overview:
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
    scores: Mapping[str, SuiteScore] = field(default_factory=dict)
    """For a suite, what each model's row is made from."""

    @property
    def id(self) -> str:
        return self.overall.id if self.overall else "between-models" if self.between_models else "tasks"

    @property
    def between_models(self) -> bool:
        return all(column.between_models for column in self.columns)

    @property
    def has_overall_scores(self) -> bool:
        return bool(self.overall and any(row.value is not None for row in self.overall.rows))

    @property
    def labels(self) -> list[str]:
        """Each column's task, and as much more as tells it from the other columns."""
        firsts = [column.rows[0].records[0] for column in self.columns]
        forms = [
            (task_label(first), f"{task_label(first)}: {first.metric}", column.title)
            for first, column in zip(firsts, self.columns, strict=True)
        ]
        every = [label for form in forms for label in set(form)]
        return [next((label for label in form if every.count(label) == 1), form[-1]) for form in forms]

    @property
    def weights(self) -> list[Sequence[float]]:
        """For each mean and then each task, the weight that it gives every column."""
        places = range(len(self.columns))
        return [*self.means.values(), *([float(at == own) for at in places] for own in places)]

    @property
    def ceilings(self) -> list[float | None]:
        """The noise ceiling of each mean and then each task, on the scale of the terms."""
        tops = [column.ceiling(adjust=bool(self.overall) or column.adjusted) for column in self.columns]
        counted = ([pair for pair in zip(weights, tops, strict=True) if pair[0]] for weights in self.weights)
        return [
            None
            if any(top is None for _, top in pairs)
            else sum(weight * (top or 0) for weight, top in pairs)
            for pairs in counted
        ]

    def is_lower(self, column: Table) -> bool:
        """Whether a lower number is better in that column."""
        return not self.overall and not column.adjusted and column.records[0].better == "lower"


def other_overviews(tables: Sequence[Table], suites: Sequence[Overview]) -> Iterator[Overview]:
    """The tasks that are in no suite's overview: those against data, and those between models."""
    taken = {column for suite in suites for column in suite.columns}
    left = [table for table in tables if table not in taken and any(row.rank for row in table.rows)]
    for between, suffix in ((False, ""), (True, " between models")):
        if columns := [table for table in left if table.between_models == between]:
            rows = {column: column.by_model for column in columns}
            terms = {
                model: [_term(rows[column].get(model), column.adjusted) for column in columns]
                for model in dict.fromkeys(row.model for column in columns for row in column.rows)
            }
            title = "Other tasks" if any(suite.between_models == between for suite in suites) else "Tasks"
            about = "Each task's main score, on the scale on which it is ranked. They are not averaged."
            yield Overview(title=title + suffix, about=about, columns=columns, terms=terms)


def _term(row: Row | None, adjust: bool) -> Term | None:
    return Term.of(row.records[0], row.parts, adjust=adjust) if row and row.rank else None
