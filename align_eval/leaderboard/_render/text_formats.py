"""Tables as Markdown and CSV. Names come from users' files, so each format escapes all text."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from align_eval._text import markdown_table, markdown_text, printable
from align_eval.leaderboard._tables.board import RULES, Board
from align_eval.leaderboard._tables.shown import ShownTable, shown_table
from align_eval.leaderboard._tables.table import TEXT_COLUMNS, Cell, Row, Table

_CSV_FIELDS = ("model", "value", "ci_low", "ci_high", "chance", "coverage", "control")


class Block(NamedTuple):
    """A file, or a stretch of one, with a line for each row. The page leaves out and orders lines as it does rows."""

    head: str
    lines: Sequence[str]
    tail: str
    most_lines: int | None = None
    """After so many lines the tail comes, and the head again."""


def joined(blocks: Iterable[Block]) -> str:
    """templates/tables.js does the same, with the rows on the screen."""
    texts = []
    for head, lines, tail, most_lines in blocks:
        count = max(1, len(lines))
        step = most_lines or count
        texts += [head + "".join(lines[at : at + step]) + tail for at in range(0, count, step)]
    return "".join(texts)


def markdown(board: Board) -> str:
    return "\n\n".join(filter(None, ["# Leaderboard", RULES, *_markdown_sections(board)])) + "\n"


def _markdown_sections(board: Board) -> Iterator[str]:
    for section in board.sections:
        yield from (f"## {section.title}", section.about)
        yield from (joined(markdown_blocks(shown_table(table))).rstrip() for table in section.tables)


def markdown_blocks(table: ShownTable) -> list[Block]:
    rows = [*table.rows, *table.foot]
    numbers = [title for title in table.titles if title not in TEXT_COLUMNS]
    text = markdown_table([table.titles, *([cell.text for cell in row] for row in rows)], numbers)
    header, rule, *lines = (f"{line}\n" for line in text.split("\n"))
    for at, row in enumerate(rows):
        cells = lines[at].split(" | ")  # A bar in a name is escaped, and so has no space before it.
        for column in (column for column, cell in enumerate(row) if cell.best):
            cells[column] = cells[column].replace(row[column].text, f"**{row[column].text}**")
        lines[at] = " | ".join(cells)
    about = f"{table.key} {table.about}" if table.measures else table.about
    tail = "".join(lines[len(table.rows) :]) + f"\n{markdown_text(about)}\n"
    return [Block(f"### {markdown_text(table.title)}\n\n{header}{rule}", lines[: len(table.rows)], tail)]


def csv_blocks(table: ShownTable) -> list[Block]:
    """The columns of the screen, with numbers in full. A range takes two, or a spreadsheet would read a date."""
    columns: list[Sequence[object]] = []
    for at, title in enumerate(table.titles):
        cells = [row[at] for row in [*table.rows, *table.foot]]
        if any(cell.ends for cell in cells):
            names = ("rank_best", "rank_worst") if title == "Rank" else _interval_names(table.titles[at - 1])
            columns += zip(names, *(cell.ends or (None, None) for cell in cells), strict=True)
        else:
            columns.append(
                [title.lower() if title in ("Layer", *TEXT_COLUMNS) else title, *map(_in_full, cells)]
            )
        if any(cell.flagged for cell in cells):
            columns.append([f"{title} is flagged", *(cell.flagged for cell in cells)])
    header, *lines = map(_csv_line, zip(*columns, strict=True))
    return [Block(header, lines[: len(table.rows)], "".join(lines[len(table.rows) :]))]


def _in_full(cell: Cell) -> object:
    return cell.number if cell.number is not None or cell.text == "-" else cell.text


def _interval_names(score: str) -> tuple[str, str]:
    return f"{score} ci_low", f"{score} ci_high"


def comma_separated(tables: Sequence[Table]) -> str:
    """One line for each row of every table, with numbers in full."""
    lines = [_fields(table, row) for table in tables for row in table.rows]
    fields = list(dict.fromkeys(field for line in lines for field in line))
    return _csv_line(fields) + "".join(_csv_line(map(line.get, fields)) for line in lines)


def _fields(table: Table, row: Row) -> dict[str, object]:
    flagged = [f"{title} is flagged" for title, cell in row.beside.items() if cell.flagged]
    line = {
        **{"task": table.task, "score": table.score, "protocol": table.protocol},
        **{"setting": ", ".join(table.qualifiers), "rank": row.rank and row.rank.best},
        **{field: getattr(row, field) for field in _CSV_FIELDS},
        "notes": "; ".join([*row.notes, *flagged]),
        **{"rank_best": row.rank and row.rank.best, "rank_worst": row.rank and row.rank.worst},
        "layer": row.layer,
    }
    before = ""
    for title, cell in (row.ahead | row.beside).items():
        if cell.ends:
            line |= dict(zip(_interval_names(before), cell.ends, strict=True))
        elif cell.number is not None:
            line.setdefault(title, cell.number)
        before = title
    return line


def _csv_line(values: Iterable[object]) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerow(
        re.sub(r"^(?=\s*[=+@-])", "'", printable(value)) if isinstance(value, str) else value
        for value in values
    )
    return text.getvalue()
