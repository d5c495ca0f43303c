"""What `evaluate` returns."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from align_eval._records import Record

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True)
class Results:
    """The records of one run, as dictionaries in the format of the result files."""

    records: list[Record]

    @property
    def failures(self) -> list[Record]:
        """The records whose status is `error`. A failed job raises nothing, so that the rest can finish."""
        return [record for record in self.records if record["status"] == "error"]

    def to_frame(self) -> "pandas.DataFrame":
        import pandas

        return pandas.DataFrame(self.records)

    def __iter__(self) -> Iterator[Record]:
        return iter(self.records)

    def __repr__(self) -> str:
        from align_eval.leaderboard._render.terminal import run_table

        return run_table(self.records)
