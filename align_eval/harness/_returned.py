"""What `evaluate` returns."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from align_eval._results import Record, ResultSet

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True)
class Results:
    """The records of one run, as dictionaries in the format of the result files."""

    records: list[dict[str, Any]]

    @property
    def failures(self) -> list[dict[str, Any]]:
        """The records whose status is `error`. A failed job raises nothing, so that the rest can finish."""
        return [record for record in self.records if record["status"] == "error"]

    def to_frame(self) -> "pandas.DataFrame":
        import pandas

        return pandas.DataFrame(self.records)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self.records)

    def __repr__(self) -> str:
        from align_eval.leaderboard._render.terminal import run_table

        return run_table(ResultSet(map(Record.read, self.records)))
