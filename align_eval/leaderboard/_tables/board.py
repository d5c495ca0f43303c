"""The whole board: its tables in their sections, and its overviews of models by tasks."""

from collections.abc import Sequence
from typing import NamedTuple

from align_eval._results import Record, ResultSet, grouped
from align_eval.leaderboard._tables.overview import other_overviews
from align_eval.leaderboard._tables.suites import suite_overviews
from align_eval.leaderboard._tables.table import Table
from align_eval.leaderboard._tables.task_tables import task_tables

RULES = (
    "A rank is a range. It starts after the models that beat this one in a paired test, and ends before those that "
    "it beats. The tests hold together at 95% over all the pairs of a table, by Holm's method. "
    "Controls have learnt nothing, and show what a score is worth. A ceiling is how well "
    "people, or brains, agree with each other. Rows in different tables cannot be compared."
)
BETWEEN_MODELS = "Agreement between models"
LIKENESS = "These scores say how like a few reference models a model is. They do not say how good or how human it is."


class Section(NamedTuple):
    title: str
    about: str
    tables: Sequence[Table]


class Board:
    def __init__(self, results: ResultSet) -> None:
        self.results = results
        self.tasks = list(task_tables(results))
        self.suites = suite_overviews(self.tasks, results)
        scored = [suite for suite in self.suites if suite.has_overall_scores]
        self.overviews = sorted(
            [*scored, *other_overviews(self.tasks, scored)], key=lambda o: o.between_models
        )

    @property
    def sections(self) -> list[Section]:
        overall = [suite.overall for suite in self.suites if suite.overall]
        every = [
            Section("Overall", "", [table for table in overall if not table.between_models]),
            Section("Each task", "", [table for table in self.tasks if not table.between_models]),
            Section(BETWEEN_MODELS, LIKENESS, [t for t in (*overall, *self.tasks) if t.between_models]),
        ]
        return [section for section in every if section.tables]

    @property
    def tables(self) -> list[Table]:
        return [table for section in self.sections for table in section.tables]

    @property
    def models(self) -> dict[str, Record]:
        """A record of each model, from the leader of the first table down."""
        records = [*(record for table in self.tables for record in table.records), *self.results]
        return {model: own[0] for model, own in grouped(records, lambda record: record.model).items()}
