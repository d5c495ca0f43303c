"""Which suites get an overall table, and which models are in it. A suite is known from the records alone."""

from collections.abc import Iterator, Sequence

from align_eval._records import Record, footing
from align_eval._records.record import SuiteEntry
from align_eval.core import DEFAULT_PROTOCOL
from align_eval.leaderboard._select.merge import grouped
from align_eval.leaderboard._select.selection import under
from align_eval.leaderboard._tables.commands import OWN_REFERENCES
from align_eval.leaderboard._tables.edition import Edition, tasks_of
from align_eval.leaderboard._tables.grid import Grid
from align_eval.leaderboard._tables.table import Table


def suite_grids(tables: Sequence[Table]) -> list[Grid]:
    """One for each suite and protocol. Of those that rank a model, the broadest against data is first."""
    heads = [record for table in tables for record in table.records if _may_count(record)]
    named = ((suite, record) for record in heads for suite in record["provenance"].get("suites", ()))
    suites = grouped(named, lambda each: _identity(each[0]))
    grids: list[Grid] = []
    for identity, found in sorted(suites.items()):
        suite = max((suite for suite, _ in found), key=lambda suite: len(suite["description"]))
        versions = [suites[other] for other in suites if other[2] == identity[2]]
        marks = [f"version {suite['version']}"] if len(versions) > 1 else []
        if all(other[0][0]["version"] <= suite["version"] for other in versions):
            # A task that has not changed need not be run again for a new version of its suite.
            entries = [
                record for other in versions for _, record in other if record["task"] in tasks_of(suite)
            ]
            grids += _editions(suite, marks, entries, tables)
        else:
            grids += filter(is_scored, _editions(suite, marks, [record for _, record in found], tables))
    return sorted(grids, key=lambda grid: (not is_scored(grid), grid.between_models))


def is_scored(grid: Grid) -> bool:
    return bool(grid.overall and any(row.value is not None for row in grid.overall.rows))


def _identity(suite: SuiteEntry) -> tuple[int, int, str, str]:
    """It sorts the broadest and the newest first."""
    tasks = sorted(tasks_of(suite).items())
    return -len(tasks), -suite["version"], suite["name"], repr(tasks)


def _may_count(record: Record) -> bool:
    provenance = record["provenance"]
    return (
        bool(provenance.get("suites"))
        and not provenance.get("limit")
        and provenance.get("panel") not in OWN_REFERENCES
    )


def _editions(
    suite: SuiteEntry, marks: Sequence[str], entries: Sequence[Record], tables: Sequence[Table]
) -> Iterator[Grid]:
    """The suite under the default protocol, and under any other in which a model has every score."""
    tasks = tasks_of(suite)
    of_suite = [table for table in tables if table.task in tasks]
    eligible = [record for record in entries if footing(record).version == tasks.get(record["task"])]
    protocols = {DEFAULT_PROTOCOL, *(record["protocol"] for record in entries)}
    editions: list[Edition] = []
    for protocol in sorted(protocols, key=lambda protocol: (protocol != DEFAULT_PROTOCOL, protocol)):
        edition = Edition(suite, protocol, of_suite, under(eligible, protocol))
        if not editions or edition.columns != editions[-1].columns:
            editions.append(edition)
    complete = {model for edition in editions for model in edition.complete}
    for edition in editions:
        is_own = edition.protocol == DEFAULT_PROTOCOL
        entrants = [
            record
            for record in entries
            if record["model"] in edition.complete
            or (
                record["protocol"] == edition.protocol
                and (edition.complete or record["model"] not in complete)
            )
            or (is_own and record["model"] not in complete)
        ]
        if entrants and (is_own or edition.complete):
            yield edition.grid({record["model"]: record for record in entrants}, marks)
