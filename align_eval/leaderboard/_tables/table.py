"""What every format is made from: tables of rows, and the text of their cells."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from align_eval._records import Record, between_models
from align_eval.leaderboard._names import number
from align_eval.leaderboard._select.merge import is_control
from align_eval.leaderboard._tables.ranking import Rank

OVERALL = "Overall"
"""The `task` of a suite's table."""
ADJUSTED = "Adjusted"
INTERVAL = "95% interval"
TEXT_COLUMNS = ("Model", "Notes")
FLAGGED = " (flagged)"
PANEL_RULE = (
    "A panel member's score leaves itself out, so two models are compared on the references that neither is"
)


class Cell(NamedTuple):
    text: str
    number: float | None = None
    """What CSV holds."""


def number_cell(value: float | None, suffix: str = "") -> Cell:
    return Cell("-") if value is None else Cell(number(value) + suffix, value)


def interval_cell(low: float | None, high: float | None) -> Cell:
    return Cell("-") if low is None else Cell(f"{number(low)} to {number(high)}")


@dataclass(kw_only=True)
class Row:
    records: Sequence[Record]
    """What the score is made of: one record, or for an overall score, one for each main score."""
    parts: Sequence[Record] = ()
    """For a mean over a panel, the same score against each reference."""
    rank: Rank | None = None
    value: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    chance: float | None = None
    ahead: dict[str, Cell] = field(default_factory=dict)
    """Further numbers by column title, which stand before the rank."""
    beside: dict[str, Cell] = field(default_factory=dict)
    """Those that stand after the score."""
    variants: dict[str, Cell] = field(default_factory=dict)
    """Of those, the ones that are the same metric in the same condition, with other params."""
    notes: Sequence[str] = ()

    @property
    def model(self) -> str:
        return self.records[0]["model"]

    @property
    def control(self) -> bool:
        return is_control(self.records[0])

    @property
    def coverage(self) -> float | None:
        scored = [record["details"] for record in self.records if record["value"] is not None]
        return min((details["coverage"] for details in scored if "coverage" in details), default=None)


@dataclass(kw_only=True, eq=False)
class Table:
    """Rows that can be compared, in the order in which they are shown."""

    id: str
    """Made of what the table holds and not of its place, so that a link to it outlasts changes to the board."""
    task: str
    score: str
    protocol: str
    rows: Sequence[Row]
    marks: Sequence[str] = ()
    """What sets these rows apart from others of the task, and who made the data if people did not."""
    about: str = ""
    """What is measured, what to know of the rank, and whose the data are."""
    adjusted: bool = False
    """Whether the table leads with the chance-adjusted score and ranks by it. The rows' values are raw."""

    @property
    def title(self) -> str:
        return f"{self.task}: {self.score}" + f" ({', '.join(self.marks)})" * bool(self.marks)

    @property
    def records(self) -> list[Record]:
        return [record for row in self.rows for record in row.records]

    @property
    def between_models(self) -> bool:
        return all(map(between_models, self.records))

    @property
    def columns(self) -> list[tuple[str, list[Cell]]]:
        """Those in which some row has something to say."""
        ahead = [title for row in self.rows for title in row.ahead]
        beside = [title for row in self.rows for title in row.beside]
        front = ["Model", *ahead, "Rank"] if ahead else ["Rank", "Model"]
        cells = [self._cells(row) for row in self.rows]
        score = [ADJUSTED, INTERVAL, "Score"] if self.adjusted else ["Score", INTERVAL]
        titles = dict.fromkeys([*front, *score, "Chance", *beside, "Coverage", "Notes"])
        columns = [(title, [row.get(title, Cell("-")) for row in cells]) for title in titles]
        return [(title, some) for title, some in columns if any(cell.text not in ("", "-") for cell in some)]

    def _cells(self, row: Row) -> dict[str, Cell]:
        return {
            INTERVAL: interval_cell(row.ci_low, row.ci_high),  # An adjusted score brings its own.
            **row.ahead,
            **row.beside,
            "Rank": Cell(str(row.rank or "-")),
            "Model": Cell(row.model),
            "Score": number_cell(row.value),
            "Chance": number_cell(None if self.task == OVERALL else row.chance),
            "Coverage": Cell("-" if row.coverage is None else f"{row.coverage:.1%}"),
            "Notes": Cell("; ".join([*["control"] * row.control, *row.notes])),
        }


def in_order(rows: Sequence[Row]) -> list[Row]:
    """Ranked rows first. The rest go by name, since an order by value would be a ranking."""
    return sorted(
        rows, key=lambda row: (not row.rank, row.value is None, row.rank and row.rank.place, row.model)
    )


def said(*texts: object) -> list[str]:
    """Those of the remarks whose condition held."""
    return [str(text) for text in texts if text]


def sentences(*texts: object) -> str:
    return " ".join(f"{text.rstrip('.')}." for text in said(*texts))
