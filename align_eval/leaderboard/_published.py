"""The published board's main scores, which the package carries so that a user's models can be ranked among them."""

from collections.abc import Iterator
from pathlib import Path

from align_eval._results import ResultSet, differ, grouped, read_file
from align_eval._text import printable
from align_eval.leaderboard._tables.board import Board

FILE = Path(__file__).with_name("published.jsonl.gz")
"""tools/publish_board.py writes it."""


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
