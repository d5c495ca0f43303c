"""The whole board: its tables in their sections, and its grids."""

from collections.abc import Sequence
from typing import NamedTuple

from align_eval._records import Record
from align_eval.leaderboard._tables.grid import Grid, other_grids
from align_eval.leaderboard._tables.overall import is_scored, suite_grids
from align_eval.leaderboard._tables.table import Table
from align_eval.leaderboard._tables.task_tables import task_tables

RULES = (
    "A rank is a range. It starts after the models that beat this one in a paired test at 95%, and ends before "
    "those that it beats. Controls have learnt nothing, and show what a score is worth. A ceiling is how well "
    "people, or brains, agree with each other. Rows in different tables cannot be compared."
)
BETWEEN_MODELS = "Agreement between models"
LIKENESS = "These scores say how like a few reference models a model is. They do not say how good or how human it is."


class Section(NamedTuple):
    title: str
    about: str
    tables: Sequence[Table]


class Board:
    def __init__(self, records: Sequence[Record]) -> None:
        self.records = records
        self.tasks = list(task_tables(records))
        self.suites = suite_grids(self.tasks)
        scored = [grid for grid in self.suites if is_scored(grid)]
        self.grids: list[Grid] = sorted(
            [*scored, *other_grids(self.tasks, scored)], key=lambda g: g.between_models
        )

    @property
    def sections(self) -> list[Section]:
        overall = [grid.overall for grid in self.suites if grid.overall]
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
        found: dict[str, Record] = {}
        for record in (*(record for table in self.tables for record in table.records), *self.records):
            found.setdefault(record["model"], record)
        return found
