"""The published board's main scores, which the package carries so that a user's models can be ranked among them."""

from collections.abc import Iterator
from pathlib import Path

from align_eval._results import Record, ResultSet, differ, grouped, read_file
from align_eval._text import printable
from align_eval.leaderboard._tables.board import Board

FILE = Path(__file__).with_name("published.jsonl.gz")
"""tools/publish_board.py writes it."""
_DECIMALS = 5


def slimmed(results: ResultSet) -> list[Record]:
    """What ranks need: the main scores, the parts of a panel's mean, and the scores at each suite's layer.

    A suite's layer is known only for a model that has the suite whole, so its records name no other suite.
    """
    scores = results.suite_scores()
    whole = {(score.model, score.suite.definition) for score in scores}
    kept = [record for score in scores for record in score.records]
    for main in results.where(lambda record: record.is_headline):
        kept += [main, *results.paired_parts(main)]

    def slim(record: Record) -> Record:
        line = record.to_dict()
        line.pop("health", None)
        if halves := record.details.halves:
            line["details"]["halves"] = [half and round(half, _DECIMALS) for half in halves]
        if suites := record.provenance.suites:
            line["provenance"]["suites"] = [
                s.to_dict() for s in suites if (record.model, s.definition) in whole
            ]
        return Record.read(line)

    # Records of one task are much alike, so they compress well side by side.
    return [slim(record) for record in sorted(set(kept), key=lambda record: (record.task, record.key))]


def with_published(results: ResultSet) -> ResultSet:
    """The results, and the published scores that they do not replace.

    Under a name that both have, the user's score on a task replaces the published one. Other weights replace all.
    """
    jobs = {record.job for record in results}
    weights = {
        model: {record.model_fingerprints for record in own}
        for model, own in grouped(results, lambda record: record.model).items()
    }
    published = [
        record
        for record in read_file(FILE)
        if record.job not in jobs
        and not any(differ(record.model_fingerprints, own) for own in weights.get(record.model, ()))
    ]
    return ResultSet([*results, *published])


def standings(results: ResultSet) -> Iterator[str]:
    """A line for each model that has an overall score which published models have too: its rank among them."""
    if not (tasks := {task for score in results.suite_scores() for task in score.suite.tasks}):
        return
    own, models = set(results), {record.model for record in results}
    for overview in Board(with_published(results).where(lambda record: record.task in tasks)).suites:
        ranked = [row for row in overview.overall.rows if row.rank] if overview.overall else []
        if any(row.model not in models for row in ranked):
            for row in ranked:
                if own.issuperset(row.records):
                    rank = f"{row.rank} of {len(ranked)}"
                    yield printable(
                        f"Among the published models, {row.model} ranks {rank} on {overview.title}."
                    )
