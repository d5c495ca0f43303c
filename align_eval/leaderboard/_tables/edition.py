"""A suite's overall and domain scores under one protocol."""

import itertools
from collections.abc import Mapping, Sequence
from functools import cached_property
from statistics import fmean

import numpy as np

from align_eval._records import Record, between_models, differences, footing
from align_eval._records.comparable import ANY_PROTOCOL
from align_eval._records.identity import differ, model_marks
from align_eval._records.record import SuiteEntry
from align_eval._storage import digest
from align_eval.leaderboard._names import setting_names, task_label
from align_eval.leaderboard._select.merge import grouped
from align_eval.leaderboard._select.selection import is_head, merit
from align_eval.leaderboard._tables import scores
from align_eval.leaderboard._tables.commands import completing
from align_eval.leaderboard._tables.grid import Grid, rows_by_model, weighted
from align_eval.leaderboard._tables.ranking import Standing, Term, estimates, ranks, total
from align_eval.leaderboard._tables.table import (
    OVERALL,
    PANEL_RULE,
    Row,
    Table,
    in_order,
    number_cell,
    said,
    sentences,
)
from align_eval.leaderboard._tables.task_tables import why_unranked

BELOW_CEILING = "Below ceiling"
_MOST_NAMED = 3


def tasks_of(suite: SuiteEntry) -> dict[str, int]:
    return {task: version for tasks in suite["domains"].values() for task, version in tasks.items()}


class Edition:
    """For each main score of each of a suite's tasks, the one table that counts."""

    def __init__(
        self, suite: SuiteEntry, protocol: str, tables: Sequence[Table], eligible: Sequence[Record]
    ) -> None:
        self.suite, self.protocol, self._tables = suite, protocol, tables
        counted = {id(record) for record in eligible if is_head(record)}
        found = {table: [record for record in table.records if id(record) in counted] for table in tables}
        self.columns: list[Table] = []
        self._unscored = []
        for task in tasks_of(suite):
            rivals = [table for table in tables if table.task == task and found[table]]
            best = max(rivals, key=lambda table: merit(found[table]), default=None)
            alike = [
                table for table in rivals if best and footing(found[table][0]) == footing(found[best][0])
            ]
            own = [some[0] for some in grouped(alike, lambda table: table.score).values()]
            self.columns += own
            if len(own) < max((found[table][0]["provenance"]["main_scores"] for table in own), default=1):
                self._unscored.append(task)
        self._rows = [rows_by_model(column) for column in self.columns]
        self.complete = {model for rows in self._rows[:1] for model in rows if not self._lacking(model)}

    def grid(self, entrants: dict[str, Record], marks: Sequence[str]) -> Grid:
        """`entrants` holds some record of each model that is to be listed."""
        terms = {model: [_term(rows.get(model)) for rows in self._rows] for model in entrants}
        tasks = [column.task for column in self.columns]
        # Tasks weigh the same in a domain, and main scores in a task.
        domains = {
            domain: [(task in members) / len(members) / tasks.count(task) for task in tasks]
            for domain, members in self.suite["domains"].items()
        }
        shares = np.array([self.suite["weights"].get(domain, 1.0) for domain in domains])
        means = {OVERALL: (shares / shares.sum() @ np.array([*domains.values()])).tolist()}
        means |= domains if len(domains) > 1 else {}
        rows, standings = zip(
            *(self._row(entry, terms[model], means) for model, entry in entrants.items()), strict=True
        )
        for row, rank in zip(rows, ranks(standings), strict=True):
            row.rank = rank
        table = self._table(in_order(rows), marks)
        return Grid(
            title=table.title.removeprefix(f"{OVERALL}: "),
            about=table.about,
            description=self.suite["description"],
            columns=self.columns,
            terms={row.model: terms[row.model] for row in table.rows},
            means=means,
            overall=table,
        )

    def _row(
        self, entry: Record, terms: Sequence[Term | None], means: Mapping[str, Sequence[float]]
    ) -> tuple[Row, Standing | None]:
        """A model's row, and its standing if it is to be ranked."""
        own = [rows[entry["model"]] for rows in self._rows if entry["model"] in rows]
        records, lacking = [row.records[0] for row in own], self._lacking(entry["model"])
        obstacle = self._what_is_missing(entry, lacking) if lacking else _obstacle(own)
        unable = dict.fromkeys(r["task"] for r in records if r["status"] == "not_applicable")
        partial = dict.fromkeys(
            r["task"] for r in records if r["value"] is not None and scores.coverage(r) < 1
        )
        row = Row(
            records=records or [entry],
            notes=said(
                obstacle and f"not ranked: {obstacle}",
                unable and f"not applicable, so counted as chance: {', '.join(unable)}",
                partial and f"lowered for the items that it lacks: {', '.join(partial)}",
                any(record["details"].get("partial_panel") for record in records) and "panel member",
            ),
        )
        for domain, members in self.suite["domains"].items():
            if domain in means and not members.keys() & lacking and (mean := weighted(terms, means[domain])):
                row.beside[domain] = number_cell(total(mean))
        if lacking or not (standing := weighted(terms, means[OVERALL])):
            return row, None
        ((row.value, margin),), row.chance = estimates([standing]), 0.0
        if margin is not None:
            row.ci_low, row.ci_high = row.value - margin, row.value + margin
        if gaps := [
            ceiling - total([term])
            for ceiling, term in zip(self._ceilings, terms, strict=True)
            if term and ceiling is not None
        ]:
            row.beside[BELOW_CEILING] = number_cell(fmean(gaps))
        return row, None if obstacle else standing

    @cached_property
    def _ceilings(self) -> list[float | None]:
        return [scores.table_ceiling(column.records, adjust=True) for column in self.columns]

    def _lacking(self, model: str) -> list[str]:
        absent = [
            column.task for column, rows in zip(self.columns, self._rows, strict=True) if model not in rows
        ]
        return list(dict.fromkeys([*self._unscored, *absent]))

    def _what_is_missing(self, entry: Record, lacking: Sequence[str]) -> str:
        apart = (
            f" (on {table.task}, {what} is {mine}, not {theirs})"
            for column in self.columns
            for table in self._tables
            if table.task == column.task and table.task in lacking
            for record in table.records
            if record["model"] == entry["model"]
            for what, mine, theirs in differences(record, column.records[0])
        )
        more = len(lacking) - _MOST_NAMED
        which = ", ".join(lacking[:_MOST_NAMED]) + f" and {more} more" * (more > 0)
        command = completing(entry, [self.suite["name"]] if more > 0 else lacking, self.protocol)
        return f"it lacks {which} under the {self.protocol} protocol{next(apart, '')}. Run: {command}"

    def _table(self, rows: Sequence[Row], marks: Sequence[str]) -> Table:
        records = [record for row in rows for record in row.records]
        protocol = ANY_PROTOCOL if all(map(between_models, records)) else self.protocol
        settings = [name for column in self.columns for name in setting_names(column.records[0])]
        options = [
            f"{name}={value}"
            for column in self.columns
            if all(record["provenance"].get("task_options") for record in column.records)
            for name, value in column.records[0]["provenance"]["task_options"].items()
        ]
        every = said(protocol != ANY_PROTOCOL and f"protocol {protocol}", *marks, *settings, *options)
        return Table(
            id="-".join(
                [self.suite["name"], self.protocol, digest([self.suite["version"], tasks_of(self.suite)])[:6]]
            ),
            task=OVERALL,
            score=self.suite["name"],
            protocol=protocol,
            rows=rows,
            marks=list(dict.fromkeys(every)),
            about=self._about(records),
        )

    def _about(self, records: Sequence[Record]) -> str:
        domains, weights = self.suite["domains"], self.suite["weights"]
        uneven = len({weights.get(domain, 1.0) for domain in domains}) > 1
        authors = dict.fromkeys(
            task_label(record) for record in records if record["provenance"].get("authorship")
        )
        biased = dict.fromkeys(record["metric"] for record in records if scores.is_best_layer(record))
        capped = dict.fromkeys(
            c.task for c, top in zip(self.columns, self._ceilings, strict=True) if top is not None
        )
        return sentences(
            self.suite["description"],
            "The score is the mean of the tasks' main scores, where 0 is chance and 1 is perfect"
            + ", taken within each domain and then over domains" * (len(domains) > 1),
            *(
                domain + f" (weight {weights.get(domain, 1.0):g})" * uneven + f": {', '.join(tasks)}"
                for domain, tasks in domains.items()
            ),
            biased and f"For {' and '.join(biased)} a model's best layer counts, which is biased upward",
            capped and f"{BELOW_CEILING} is the mean distance to the noise ceilings of {', '.join(capped)}",
            any(record["details"].get("partial_panel") for record in records) and PANEL_RULE,
            authors and f"Not from people alone: {', '.join(authors)}",
        )


def _obstacle(rows: Sequence[Row]) -> str:
    """What keeps a model that has every score from a rank."""
    for row in rows:
        (record,) = row.records
        if record["status"] != "not_applicable" and (reason := why_unranked(row)):
            return f"its score on {record['task']} is in doubt ({reason.removeprefix('not ranked: ')})"
        if not _term(row):
            return f"its score on {record['task']} has no chance level, as with --resamples 0"
    marks = [model_marks(row.records[0]) for row in rows]
    if any(differ(one, other) for one, other in itertools.combinations(marks, 2)):
        return "its scores come from different weights or settings"
    return ""


def _term(row: Row | None) -> Term | None:
    """What a score counts as in a suite. A task that a model cannot do counts as chance, exactly."""
    if row is None:
        return None
    (record,) = row.records
    if record["status"] == "not_applicable":
        return Term(record["task"], None, {"": np.zeros(2)})
    if record["value"] is None or scores.doubt(record) or scores.span(record) is None:
        return None
    return scores.term(record, row.parts, adjust=True, loss=scores.forfeit(record))
