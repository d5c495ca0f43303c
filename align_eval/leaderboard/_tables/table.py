"""What every format is made from: tables of rows, and the text of their cells."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from align_eval._records import Record
from align_eval.leaderboard._select.merge import is_control

RULES = (
    "A model's rank is one more than the number of models that beat it in a paired test at 95%, so models "
    "that cannot be told apart share a rank. Rows in different tables cannot be compared. L and the other "
    "columns after Protocol play no part in a rank."
)
TEXT_COLUMNS = ("Model", "Protocol", "Notes")
FLAGGED = " (flagged)"


class Cell(NamedTuple):
    text: str
    number: float | None = None
    """What the cell is sorted by, and what CSV holds."""


def number_cell(value: float | None, suffix: str = "") -> Cell:
    return Cell("-") if value is None else Cell(f"{value:z.3f}{suffix}", value)


def rank_cell(rank: int | None) -> Cell:
    return Cell(str(rank or "-"), rank)


@dataclass(kw_only=True)
class Row:
    records: Sequence[Record]
    """What the score is made of: one record, or for an overall score, one for each main score."""
    rank: int | None = None
    value: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    chance: float | None = None
    beside: dict[str, Cell] = field(default_factory=dict)
    """Further numbers by column title, which play no part in the rank."""
    notes: Sequence[str] = ()

    @property
    def model(self) -> str:
        return self.records[0]["model"]

    @property
    def control(self) -> bool:
        return is_control(self.records[0])

    @property
    def coverage(self) -> float | None:
        shares = [record["details"]["coverage"] for record in self.records if "coverage" in record["details"]]
        return min(shares, default=None)


@dataclass(kw_only=True)
class Table:
    """Rows that can be compared, in the order in which they are shown."""

    task: str
    score: str
    protocol: str
    rows: Sequence[Row]
    marks: Sequence[str] = ()
    """What sets these rows apart from others of the task, and who made the data if people did not."""
    about: str = ""
    """The task's citation and licence, or what an overall score is made of."""

    @property
    def title(self) -> str:
        return f"{self.score} ({', '.join(self.marks)})" if self.marks else self.score

    @property
    def columns(self) -> list[tuple[str, list[Cell]]]:
        titles = dict.fromkeys(title for row in self.rows for title in row.beside)
        cells = [self._cells(row, list(titles)) for row in self.rows]
        return [(title, [row[title] for row in cells]) for title in cells[0]]

    def _cells(self, row: Row, titles: Sequence[str]) -> dict[str, Cell]:
        interval = f"{number_cell(row.ci_low).text} to {number_cell(row.ci_high).text}"
        return {
            "Rank": rank_cell(row.rank),
            "Model": Cell(row.model),
            "Score": number_cell(row.value),
            "95% interval": Cell("-") if row.ci_low is None else Cell(interval, row.ci_low),
            "Chance": number_cell(row.chance),
            "Coverage": Cell("-") if row.coverage is None else Cell(f"{row.coverage:.1%}", row.coverage),
            "Protocol": Cell(self.protocol),
            **{title: row.beside.get(title, Cell("-")) for title in titles},
            "Notes": Cell("; ".join([*["control"] * row.control, *row.notes])),
        }


def in_order(rows: Sequence[Row]) -> list[Row]:
    """Ranked rows first. The rest go by name, since an order by value would be a ranking."""
    return sorted(
        rows, key=lambda row: (not row.rank, row.value is None, -(row.value or 0) * bool(row.rank), row.model)
    )
