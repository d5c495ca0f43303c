"""What every format is made from: tables of rows, and the text of their cells."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from align_eval._results import Record
from align_eval.leaderboard._names import non_empty, number, qualified
from align_eval.leaderboard._tables.ranking import Rank

OVERALL = "Overall"
"""The `task` of a suite's table."""
ADJUSTED = "Adjusted"
INTERVAL = "95% interval"
TEXT_COLUMNS = ("Model", "Notes")
PANEL_RULE = (
    "A panel member's score leaves itself out, so two models are compared on the references that neither is"
)


class Cell(NamedTuple):
    text: str
    number: float | None = None
    """What CSV holds."""
    flagged: bool = False
    ends: tuple[float | None, float | None] | None = None
    """Those of an interval or of a rank's range."""
    best: bool = False


def number_cell(value: float | None, *, flagged: bool = False) -> Cell:
    return (
        Cell("-") if value is None else Cell(qualified(number(value), flagged and "flagged"), value, flagged)
    )


def interval_cell(low: float | None, high: float | None) -> Cell:
    return Cell("-") if low is None else Cell(f"{number(low)} to {number(high)}", ends=(low, high))


@dataclass(kw_only=True)
class Row:
    records: Sequence[Record]
    """What the score is made of: one record, or for an overall score, one for each main score."""
    parts: Sequence[Record] = ()
    """For a mean over a panel, the same score against each reference."""
    rank: Rank | None = None
    layer: int | str | None = None
    """For an overall score, the layer that is scored, if there is just one."""
    value: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    chance: float | None = None
    ahead: dict[str, Cell] = field(default_factory=dict)
    """Further numbers by column title, which stand before the rank."""
    beside: dict[str, Cell] = field(default_factory=dict)
    """Further numbers that stand after the score."""
    variants: dict[str, Cell] = field(default_factory=dict)
    """Those of `beside` that are the same metric in the same condition, with other params."""
    notes: Sequence[str] = ()
    rank_note: str = ""
    """The note that says why a value has no rank, or is ranked as a lower one."""

    @property
    def model(self) -> str:
        return self.records[0].model

    @property
    def control(self) -> bool:
        return self.records[0].is_control

    @property
    def coverage(self) -> float | None:
        return min(
            (record.details.coverage for record in self.records if record.value is not None), default=None
        )


@dataclass(kw_only=True, eq=False)
class Table:
    """Rows that can be compared, in the order in which they are shown."""

    id: str
    """It is made of what the table holds and not of its place, so that a link outlasts changes to the board."""
    task: str
    score: str
    protocol: str
    rows: Sequence[Row]
    qualifiers: Sequence[str] = ()
    """What sets these rows apart from others of the task, and who made the data if people did not."""
    file_tags: Sequence[str] = ()
    """For a suite's table, the qualifiers in the short form that names its figure."""
    about: str = ""
    """What is measured, what to know of the rank, and whose the data are."""
    adjusted: bool = False
    """Whether the table leads with the chance-adjusted score and ranks by it. The rows' values are raw."""

    @property
    def title(self) -> str:
        return qualified(f"{self.task}: {self.score}", *self.qualifiers)

    @property
    def records(self) -> list[Record]:
        return [record for row in self.rows for record in row.records]

    @cached_property
    def by_model(self) -> dict[str, Row]:
        return {row.model: row for row in self.rows}

    @property
    def between_models(self) -> bool:
        return all(record.between_models for record in self.records)

    def ceiling(self, *, adjust: bool) -> float | None:
        """The noise ceiling of the fullest row, since a ceiling is taken on the items that were scored."""
        known = [r for r in self.records if r.details.noise_ceiling is not None and r.value is not None]
        if not known:
            return None
        fullest = max(known, key=lambda record: record.details.coverage)
        return fullest.adjusted(fullest.details.noise_ceiling) if adjust else fullest.details.noise_ceiling

    @property
    def columns(self) -> list[tuple[str, list[Cell]]]:
        """The titles and cells of the columns in which some row has something to say."""
        ahead = [title for row in self.rows for title in row.ahead]
        beside = [title for row in self.rows for title in row.beside]
        front = ["Model", *ahead, "Rank"] if ahead else ["Rank", "Model"]
        score = [ADJUSTED, INTERVAL, "Score"] if self.adjusted else ["Score", INTERVAL]
        titles = dict.fromkeys([*front, "Layer", *score, "Chance", *beside, "Coverage", "Notes"])
        rows = [self._cells(row) for row in self.rows]
        columns = [(title, [row.get(title, Cell("-")) for row in rows]) for title in titles]
        return [
            (title, cells) for title, cells in columns if any(cell.text not in ("", "-") for cell in cells)
        ]

    def as_text(self, without: Collection[str] = ()) -> tuple[list[tuple[str, ...]], list[str]]:
        """The header and the rows, and then the titles of the columns that hold numbers."""
        columns = [
            [title, *(cell.text for cell in cells)] for title, cells in self.columns if title not in without
        ]
        return list(zip(*columns, strict=True)), [title for title, *_ in columns if title not in TEXT_COLUMNS]

    def _cells(self, row: Row) -> dict[str, Cell]:
        return {
            INTERVAL: interval_cell(row.ci_low, row.ci_high),  # An adjusted score brings its own.
            **row.ahead,
            **row.beside,
            "Rank": Cell(str(row.rank), ends=(row.rank.best, row.rank.worst)) if row.rank else Cell("-"),
            "Model": Cell(row.model),
            "Layer": Cell("-" if row.layer is None else str(row.layer)),
            "Score": number_cell(row.value),
            "Chance": number_cell(None if self.task == OVERALL else row.chance),
            "Coverage": Cell("-" if row.coverage is None else f"{row.coverage:.1%}", row.coverage),
            "Notes": Cell("; ".join(non_empty(row.control and "control", *row.notes))),
        }


def in_order(rows: Sequence[Row]) -> list[Row]:
    """Ranked rows come first. The rest go by name, since an order by value would be a ranking."""
    return sorted(
        rows, key=lambda row: (not row.rank, row.value is None, row.rank and row.rank.place, row.model)
    )
