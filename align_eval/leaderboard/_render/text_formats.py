"""The board as Markdown, CSV and LaTeX. Names come from users' files, so each format escapes all text."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence

from align_eval._text import markdown_text, printable
from align_eval.leaderboard._select.merge import grouped
from align_eval.leaderboard._tables.table import FLAGGED, RULES, TEXT_COLUMNS, Row, Table

_CSV_FIELDS = ("rank", "model", "value", "ci_low", "ci_high", "chance", "coverage", "control")
_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}


def _lines(table: Table, escape: Callable[[str], str]) -> list[tuple[str, ...]]:
    """The header and the rows, padded so that the source can be read too."""
    columns = []
    for title, cells in table.columns:
        texts = [escape(text) for text in (title, *(cell.text for cell in cells))]
        width = 0 if title == "Notes" else max(map(len, texts))
        columns.append([text.ljust(width) if title in TEXT_COLUMNS else text.rjust(width) for text in texts])
    return list(zip(*columns, strict=True))


def markdown(tables: Sequence[Table]) -> str:
    return "\n\n".join(["# Leaderboard", RULES, *_markdown_blocks(tables)]) + "\n"


def _markdown_blocks(tables: Sequence[Table]) -> Iterator[str]:
    for task, of_task in grouped(tables, lambda table: table.task).items():
        yield f"## {markdown_text(task)}"
        for about, some in grouped(of_task, lambda table: table.about).items():
            for table in some:
                header, *rows = _lines(table, markdown_text)
                rule = [
                    "-" * (len(title) - 1) + ("-" if title.strip() in TEXT_COLUMNS else ":")
                    for title in header
                ]
                yield f"### {markdown_text(table.title)}"
                yield "\n".join(f"| {' | '.join(line)} |" for line in (header, rule, *rows))
            if about:
                yield markdown_text(about)


def _latex_text(text: str) -> str:
    return printable(text).translate(str.maketrans(_LATEX)).replace("--", "-{}-")


def latex(tables: Sequence[Table]) -> str:
    blocks = [r"% Needs \usepackage{booktabs,graphicx}."]
    for table in tables:
        header, *rows = (" & ".join(line) + r" \\" for line in _lines(table, _latex_text))
        alignment = "".join("l" if title in TEXT_COLUMNS else "r" for title, _ in table.columns)
        caption = _latex_text(f"{table.task}: {table.title}. {table.about}".strip())
        lines = [
            *(r"\begin{table}[htbp]", r"\centering", rf"\caption{{{caption}}}"),
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            *(rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
            *(r"\end{tabular}}", r"\end{table}"),
        ]
        blocks.append("\n".join(lines))
    return "\n\n".join(blocks) + "\n"


def _csv_value(value: object) -> object:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    return re.sub(r"^(?=\s*[=+@-])", "'", printable(value)) if isinstance(value, str) else value


def _csv_line(table: Table, row: Row) -> dict[str, object]:
    flagged = [f"{title} is flagged" for title, cell in row.beside.items() if cell.text.endswith(FLAGGED)]
    return {
        **{"task": table.task, "score": table.score, "protocol": table.protocol},
        "setting": ", ".join(table.marks),
        **{field: getattr(row, field) for field in _CSV_FIELDS},
        "notes": "; ".join([*row.notes, *flagged]),
        **{title: cell.number for title, cell in row.beside.items()},
    }


def comma_separated(tables: Sequence[Table]) -> str:
    """One line for each row of every table, with numbers in full."""
    lines = [_csv_line(table, row) for table in tables for row in table.rows]
    fields = list(dict.fromkeys(field for line in lines for field in line))
    text = io.StringIO()
    rows: list[Sequence[object]] = [fields, *([line.get(field) for field in fields] for line in lines)]
    csv.writer(text, lineterminator="\n").writerows(map(_csv_value, row) for row in rows)
    return text.getvalue()
