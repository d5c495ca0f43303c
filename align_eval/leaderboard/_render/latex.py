"""Tables as LaTeX. One that is too large for a page is cut between columns and rows, so that it stays legible."""

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from rich.cells import cell_len

from align_eval._text import printable
from align_eval.leaderboard._names import non_empty
from align_eval.leaderboard._render.tex_text import tex_text
from align_eval.leaderboard._render.text_formats import Block, joined
from align_eval.leaderboard._tables.board import Board
from align_eval.leaderboard._tables.shown import ShownTable, shown_overview, shown_table
from align_eval.leaderboard._tables.table import INTERVAL, TEXT_COLUMNS, Cell

# Lengths are in points, for \footnotesize in the class `article`, whose page is narrower than most.
_PAGE_WIDTH, _PAGE_HEIGHT, _LINE, _GAP, _TALLEST_TITLE, _CAPTION = 345, 550, 9, 5, 85, 55
_WIDEST = 392
"""A table of this width is scaled to the page's, which takes its type from 8 to 7 points."""
_TEXT_WIDTHS = (170, 130, 110, 95, 80)
"""Names and notes wrap at the first of these that needs the fewest parts."""
_NEVER_TURNED = ("Rank", "Layer", INTERVAL, *TEXT_COLUMNS)
_MOST_FLOATS = 16
"""LaTeX keeps only so many floats waiting for a page."""


class _Column(NamedTuple):
    title: str
    cells: Sequence[str]
    alignment: str
    width: float
    line_counts: Sequence[int]


def latex(board: Board) -> str:
    """Models by tasks, which holds a suite's ranks too, and then every other table."""
    overall = [overview.overall for overview in board.overviews]
    tables = [
        *map(shown_overview, board.overviews),
        *(shown_table(t) for t in board.tables if t not in overall),
    ]
    blocks = [block for table in tables for block in _blocks(table)]
    pages = [joined(blocks[at : at + _MOST_FLOATS]) for at in range(0, len(blocks), _MOST_FLOATS)]
    return _first_line(blocks) + "\n\\clearpage\n".join(pages)


def latex_blocks(table: ShownTable) -> list[Block]:
    blocks = list(_blocks(table))
    return [Block(_first_line(blocks), [], ""), *blocks]


def _first_line(blocks: Sequence[Block]) -> str:
    packages = "booktabs,graphicx,CJKutf8" if r"\end{CJK}" in joined(blocks) else "booktabs,graphicx"
    return f"% For pdflatex. Needs \\usepackage{{{packages}}}\n"


def _blocks(table: ShownTable) -> Iterator[Block]:
    parts = min((_parts(table, text_width) for text_width in _TEXT_WIDTHS), key=len)
    for number, columns in enumerate(parts, 1):
        most_lines = _rows_on_a_page(table, columns)
        which = f", part {number} of {len(parts)}" if len(parts) > 1 else ""
        caption = tex_text(f"{table.title}{which}. {table.key}".strip())
        header, *rows = (
            " & ".join(row) + " \\\\\n" for row in zip(*([c.title, *c.cells] for c in columns), strict=True)
        )
        head = non_empty(
            number == 1 and table.about and f"% {printable(table.about)}",
            r"\begin{table*}[htbp]",
            rf"\centering\footnotesize\setlength{{\tabcolsep}}{{{_GAP / 2}pt}}\renewcommand{{\arraystretch}}{{0.9}}",
            # The list of tables cannot hold an environment.
            rf"\caption{'[]' if 'CJK' in caption else ''}{{{caption}}}\smallskip",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{@{{}}{''.join(column.alignment for column in columns)}@{{}}}}",
            f"\\toprule\n{header}\\midrule",
        )
        ceilings = [row for row in rows[len(table.rows) :] if re.search(r"\d\.\d", row)]
        tail = non_empty(
            *(f"\\midrule\n{row.rstrip()}" for row in ceilings),
            "\\bottomrule\n\\end{tabular}}\n\\end{table*}",
            most_lines < len(table.rows) and r"\clearpage",
        )
        yield Block("\n".join(["", *head, ""]), rows[: len(table.rows)], "\n".join([*tail, ""]), most_lines)


def _rows_on_a_page(table: ShownTable, columns: Sequence[_Column]) -> int:
    """So many fit in whichever order the page sorts them, and they divide the table evenly."""
    lines = list(map(max, zip(*(column.line_counts for column in columns), strict=True)))[: len(table.rows)]
    scale = min(1, _PAGE_WIDTH / (0.95 * sum(column.width for column in columns)))
    room = ((_PAGE_HEIGHT - _CAPTION) / scale - _TALLEST_TITLE) / _LINE - len(table.foot)
    fitting = max(1, sum(used <= room for used in itertools.accumulate(sorted(lines, reverse=True))))
    return math.ceil(len(lines) / math.ceil(len(lines) / fitting))


def _parts(table: ShownTable, text_width: float) -> list[list[_Column]]:
    """The columns, in parts that fit and that each have the models' names. A suite's tasks start a new one."""
    by_column = list(zip(table.titles, zip(*table.rows, *table.foot, strict=True), strict=True))
    for turned in (False, True):
        columns = [
            _column(title, cells, text_width, turned and title not in _NEVER_TURNED)
            for title, cells in by_column
        ]
        if sum(column.width for column in columns) <= _WIDEST:
            return [columns]
    names = table.titles.index("Model")
    parts = [columns[: names + 2]]
    for at, column in list(enumerate(columns))[names + 2 :]:
        if at in table.starts[-1:] or sum(each.width for each in [*parts[-1], column]) > _WIDEST:
            parts.append([columns[names]])
        parts[-1].append(column)
    return parts


def _column(title: str, cells: Sequence[Cell], text_width: float, turned: bool) -> _Column:
    texts = [
        rf"\textbf{{{tex_text(cell.text)}}}" if cell.best else _wrapped(cell.text, text_width)
        for cell in cells
    ]
    width = min(text_width, max(_width(cell.text) * (1.15 if cell.best else 1) for cell in cells))
    if turned:
        heading = rf"\rotatebox{{90}}{{{_wrapped(title, _TALLEST_TITLE, 'b')}}}"
        width = max(width, _LINE * _line_count(title, _TALLEST_TITLE))
    else:
        heading, width = tex_text(title), max(width, _width(title))
    line_counts = [_line_count(cell.text, text_width) for cell in cells]
    return _Column(heading, texts, "l" if title in TEXT_COLUMNS else "r", width + _GAP, line_counts)


def _wrapped(text: str, room: float, position: str = "t") -> str:
    if _width(text) <= room:
        return tex_text(text)
    # TeX breaks a line only at a space or a hyphen, and a name may have neither.
    pieces = re.sub(r"[^\s/_-]{16}(?=\w)|[/_]", "\\g<0>\n", printable(text)).split("\n")
    breakable = r"\allowbreak{}".join(map(tex_text, pieces))
    return rf"\parbox[{position}]{{{room}pt}}{{\raggedright\strut{{}}{breakable}\strut}}"


def _line_count(text: str, room: float) -> int:
    return 1 if _width(text) <= room else math.ceil(_width(text) / (0.85 * room))


@lru_cache(4096)
def _width(text: str) -> float:
    """An estimate from the widths of Computer Modern's characters."""
    return sum(
        8
        if cell_len(c) > 1 or c in "MW%"
        else 6.3
        if c.isupper() or c in "mw"
        else 2.8
        if c in " .,:-fijlrt"
        else 4.3
        for c in text
    )
