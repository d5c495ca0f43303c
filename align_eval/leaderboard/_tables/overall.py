"""The overall ranks: over the concept tasks, over the sentence tasks, and over both."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from align_eval._records import Record
from align_eval.leaderboard._select.merge import ANY_PROTOCOL, grouped, task_label
from align_eval.leaderboard._select.selection import of_prevailing_data
from align_eval.leaderboard._tables.ranking import Standing, mean, ranks
from align_eval.leaderboard._tables.table import Row, Table, in_order, number_cell, rank_cell
from align_eval.leaderboard._tables.task_tables import why_unranked

OVERALL = "Overall"

# Named, so that a model that brings a further task along costs no other model its score.
_CONCEPTS = {"shani"}
_SENTENCES = {"nwrsa_web", "equivalence", "counterfactual", "perturbation", "swjn", "jabberwocky"}
_PANEL = "default-v1"


class _Result(NamedTuple):
    records: list[Record]
    standing: Standing | None
    obstacle: str
    """Why the model is not ranked, if it is not."""


def overall_tables(tables: Sequence[Table]) -> Iterator[Table]:
    concepts, sentences = _suite(tables, _CONCEPTS), _suite(tables, _SENTENCES)
    if concepts and sentences:
        about = "The mean of the overall scores for concepts and for sentences."
        yield _table("Concepts and sentences", about, [concepts, sentences])
    for title, suite in (("Concepts", concepts), ("Sentences", sentences)):
        if suite:
            names = ", ".join(dict.fromkeys(task_label(table.rows[0].records[0]) for table in suite))
            yield _table(title, f"The mean of (score - chance) / (1 - chance) over {names}.", [suite])


def _suite(tables: Sequence[Table], names: set[str]) -> list[Table]:
    """A table for each main score and protocol, at full size and against people or the default panel."""

    def counts(record: Record) -> bool:
        provenance = record["provenance"]
        against = provenance.get("panel") if record["reference"] == "panel" else record["reference"]
        in_suite = {record["task"], provenance.get("task_group")} & names
        return bool(
            in_suite and record["main"] and against in ("human", _PANEL) and not provenance.get("limit")
        )

    eligible = [record for table in tables for row in table.rows for record in row.records if counts(record)]
    chosen = set(map(id, of_prevailing_data(eligible)))
    kept = (table for table in tables if any(id(row.records[0]) in chosen for row in table.rows))
    # Several remain only if the panel's weights differ. The fullest comes first.
    return [alike[0] for alike in grouped(kept, lambda t: (t.task, t.score, t.protocol)).values()]


def _has_protocol(suites: Sequence[Sequence[Table]]) -> bool:
    return any(table.protocol != ANY_PROTOCOL for suite in suites for table in suite)


def _table(title: str, about: str, suites: Sequence[Sequence[Table]]) -> Table:
    has_protocol = _has_protocol(suites)
    # The table over both suites is for models that took part in both.
    entrants = [{row.model: row for table in suite for row in table.rows} for suite in suites]
    models = sorted(set.intersection(*map(set, entrants)) or entrants[0])
    fair, paper = ([_result(model, suites, protocol) for model in models] for protocol in ("fair", "paper"))
    fair_ranks, paper_ranks = (
        ranks([None if result.obstacle else result.standing for result in results])
        for results in (fair, paper)
    )
    rows = []
    for model, result, rank, other, other_rank in zip(
        models, fair, fair_ranks, paper, paper_ranks, strict=True
    ):
        records = result.records or other.records or entrants[0][model].records
        row = Row(records=records, rank=rank, notes=[result.obstacle] if result.obstacle else [])
        if standing := result.standing:
            row.value, row.chance = standing.value, 0.0
            if (margin := standing.margin) is not None:
                row.ci_low, row.ci_high = standing.value - margin, standing.value + margin
        if has_protocol:
            score = number_cell(other.standing.value if other.standing else None)
            row.beside = {"Score, paper": score, "Rank, paper": rank_cell(other_rank)}
        rows.append(row)
    protocol = "fair" if has_protocol else ANY_PROTOCOL
    return Table(task=OVERALL, score=title, protocol=protocol, rows=in_order(rows), about=about)


def _result(model: str, suites: Sequence[Sequence[Table]], protocol: str) -> _Result:
    """Each suite weighs the same, as does each task in it and each main score of a task."""
    found = {
        (table.task, table.score): row.records[0]
        for suite in suites
        for table in suite
        for row in table.rows
        if row.model == model and table.protocol in (protocol, ANY_PROTOCOL) and row.value is not None
    }
    records = list(found.values())
    wanted = [dict.fromkeys((table.task, table.score) for table in suite) for suite in suites]
    if _has_protocol(suites) and all(record["protocol"] != protocol for record in records):
        return _Result(records, None, f"not ranked: no score under --protocol {protocol}")
    if lacking := [score for suite in wanted for score in suite if score not in found]:
        (task, score), more = lacking[0], f", and {len(lacking) - 1} more" * (len(lacking) > 1)
        return _Result(records, None, f"not ranked: lacks {score} on {task}{more}")
    if any(record["chance"] is None or record["chance"] >= 1 for record in records):
        return _Result(records, None, "not ranked: a score has no chance level, as with --resamples 0")
    if doubtful := [r["task"] for r in records if "conflict" in r or "flag" in r["details"]]:
        return _Result(records, None, f"not ranked: its score on {doubtful[0]} is in doubt")
    if len({record["provenance"]["model"].get("fingerprint") for record in records}) > 1:
        return _Result(records, None, "not ranked: its scores come from different weights or settings")
    standing = mean(
        mean(
            mean(_adjusted(found[score]) for score in task)
            for task in grouped(suite, lambda s: s[0]).values()
        )
        for suite in wanted
    )
    return _Result(records, standing, max(map(why_unranked, records)))


def _adjusted(record: Record) -> Standing:
    return Standing.of(record).scaled(1 / (1 - record["chance"]), -record["chance"])
