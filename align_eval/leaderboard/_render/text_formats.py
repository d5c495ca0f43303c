"""The board as Markdown and CSV. Names come from users' files, so each format escapes all text."""

import csv
import io
import re
from collections.abc import Iterator, Sequence

from align_eval._text import markdown_table, markdown_text, printable
from align_eval.leaderboard._tables.board import RULES, Board
from align_eval.leaderboard._tables.table import Row, Table

_CSV_FIELDS = ("model", "value", "ci_low", "ci_high", "chance", "coverage", "control")


def markdown(board: Board) -> str:
    return "\n\n".join(filter(None, ["# Leaderboard", RULES, *_markdown_blocks(board)])) + "\n"


def _markdown_blocks(board: Board) -> Iterator[str]:
    for section in board.sections:
        yield from (f"## {section.title}", section.about)
        for table in section.tables:
            yield from (
                f"### {markdown_text(table.title)}",
                markdown_table(*table.as_text()),
                markdown_text(table.about),
            )


def _csv_value(value: object) -> object:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    return re.sub(r"^(?=\s*[=+@-])", "'", printable(value)) if isinstance(value, str) else value


def _csv_line(table: Table, row: Row) -> dict[str, object]:
    flagged = [f"{title} is flagged" for title, cell in row.beside.items() if cell.flagged]
    line = {
        **{"task": table.task, "score": table.score, "protocol": table.protocol},
        **{"setting": ", ".join(table.qualifiers), "rank": row.rank and row.rank.best},
        **{field: getattr(row, field) for field in _CSV_FIELDS},
        "notes": "; ".join([*row.notes, *flagged]),
        **{"rank_best": row.rank and row.rank.best, "rank_worst": row.rank and row.rank.worst},
        "layer": row.layer,
    }
    further = row.ahead | row.beside
    return line | {
        title: cell.number for title, cell in further.items() if cell.number is not None and title not in line
    }


def comma_separated(tables: Sequence[Table]) -> str:
    """One line for each row of every table, with numbers in full."""
    return csv_text([_csv_line(table, row) for table in tables for row in table.rows])


def csv_text(lines: Sequence[dict[str, object]]) -> str:
    fields = list(dict.fromkeys(field for line in lines for field in line))
    text = io.StringIO()
    rows: list[Sequence[object]] = [fields, *([line.get(field) for field in fields] for line in lines)]
    csv.writer(text, lineterminator="\n").writerows(map(_csv_value, row) for row in rows)
    return text.getvalue()
