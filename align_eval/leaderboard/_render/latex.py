"""Tables as LaTeX. A table that is too wide for a page is cut between its columns, and never shrunk to fit."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.cells import cell_len

from align_eval._text import printable
from align_eval.leaderboard._render.tex_text import tex_text
from align_eval.leaderboard._render.text_formats import Block, joined
from align_eval.leaderboard._tables.board import Board
from align_eval.leaderboard._tables.shown import ShownTable, shown_overview, shown_table
from align_eval.leaderboard._tables.table import INTERVAL, TEXT_COLUMNS, Cell

# Lengths are in points, for \footnotesize in the class `article`, whose page is narrower than most.
_PAGE_WIDTH, _PAGE_HEIGHT, _LINE, _GAP = 345, 550, 9, 5
_FLOAT_WIDTH = 392
"""A float may be scaled down from this width, which takes its type from 8 to 7 points."""
_WIDEST_TEXT, _TALLEST_TITLE, _CAPTION = 110, 85, 55
_NEVER_TURNED = ("Rank", "Layer", INTERVAL, *TEXT_COLUMNS)
_MOST_FLOATS = 16
"""LaTeX keeps only so many floats waiting for a page."""


class _Column(NamedTuple):
    title: str
    cells: Sequence[str]
    alignment: str
    width: float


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
    first, *rest = blocks = list(_blocks(table))
    return [first._replace(head=_first_line(blocks) + first.head), *rest]


def _first_line(blocks: Sequence[Block]) -> str:
    text = joined(blocks)
    optional = {"longtable": r"\endhead", "CJKutf8": r"\end{CJK}"}
    packages = ["booktabs", "graphicx", *(name for name, sign in optional.items() if sign in text)]
    return f"% For pdflatex. Needs \\usepackage{{{','.join(packages)}}}\n"


def _blocks(table: ShownTable) -> Iterator[Block]:
    lines = sum(
        max(_line_count(cell.text, _WIDEST_TEXT) for cell in row) for row in [*table.rows, *table.foot]
    )
    is_long = _CAPTION + _TALLEST_TITLE + _LINE * lines > _PAGE_HEIGHT
    parts = _parts(table, _PAGE_WIDTH if is_long else _FLOAT_WIDTH)
    for number, columns in enumerate(parts, 1):
        which = f", part {number} of {len(parts)}" if len(parts) > 1 else ""
        caption = tex_text(f"{table.title}{which}. {table.key}".strip())
        # The list of tables cannot hold an environment.
        caption = rf"\caption{'[]' if 'CJK' in caption else ''}{{{caption}}}"
        alignment = f"{{@{{}}{''.join(column.alignment for column in columns)}@{{}}}}"
        header, *rows = (
            " & ".join(row) + " \\\\\n" for row in zip(*([c.title, *c.cells] for c in columns), strict=True)
        )
        about = f"% {printable(table.about)}\n" if number == 1 and table.about else ""
        top = f"\\toprule\n{header}\\midrule\n"
        size = rf"\footnotesize\setlength{{\tabcolsep}}{{{_GAP / 2}pt}}\renewcommand{{\arraystretch}}{{0.9}}"
        bottom = "".join(f"\\midrule\n{row}" for row in rows[len(table.rows) :]) + "\\bottomrule\n"
        if is_long:
            head = f"{{{size}\n\\begin{{longtable}}{alignment}\n{caption} \\\\\n{top}\\endfirsthead\n{top}\\endhead\n"
            tail = "\\end{longtable}}\n"
        else:
            head = f"\\begin{{table*}}[htbp]\n\\centering{size}\n{caption}\n"
            head += "\\resizebox{\\ifdim\\width>\\linewidth\\linewidth\\else\\width\\fi}{!}{%\n"
            head += f"\\begin{{tabular}}{alignment}\n{top}"
            tail = "\\end{tabular}}\n\\end{table*}\n"
        yield Block(f"\n{about}{head}", rows[: len(table.rows)], bottom + tail)


def _parts(table: ShownTable, room: float) -> list[list[_Column]]:
    """The columns, in parts that fit and that each have the models' names. A suite's tasks start a new one."""
    by_column = list(zip(table.titles, zip(*table.rows, *table.foot, strict=True), strict=True))
    for turned in (False, True):
        columns = [_column(title, cells, turned and title not in _NEVER_TURNED) for title, cells in by_column]
        if sum(column.width for column in columns) <= room:
            return [columns]
    names = table.titles.index("Model")
    parts = [columns[: names + 2]]
    for at, column in list(enumerate(columns))[names + 2 :]:
        if at in table.starts[-1:] or sum(each.width for each in [*parts[-1], column]) > room:
            parts.append([columns[names]])
        parts[-1].append(column)
    return parts


def _column(title: str, cells: Sequence[Cell], turned: bool) -> _Column:
    texts = [
        rf"\textbf{{{tex_text(cell.text)}}}" if cell.best else _wrapped(cell.text, _WIDEST_TEXT)
        for cell in cells
    ]
    width = min(_WIDEST_TEXT, max(_width(cell.text) * (1.15 if cell.best else 1) for cell in cells))
    if turned:
        heading = rf"\rotatebox{{90}}{{{_wrapped(title, _TALLEST_TITLE, 'b')}}}"
        width = max(width, _LINE * _line_count(title, _TALLEST_TITLE))
    else:
        heading, width = tex_text(title), max(width, _width(title))
    return _Column(heading, texts, "l" if title in TEXT_COLUMNS else "r", width + _GAP)


def _wrapped(text: str, room: float, position: str = "t") -> str:
    if _width(text) <= room:
        return tex_text(text)
    # TeX breaks a line only at a space or a hyphen, and a name may have neither.
    pieces = re.sub(r"[^\s/_-]{16}(?=\w)|[/_]", "\\g<0>\n", printable(text)).split("\n")
    breakable = r"\allowbreak{}".join(map(tex_text, pieces))
    return rf"\parbox[{position}]{{{room}pt}}{{\raggedright\strut{{}}{breakable}\strut}}"


def _line_count(text: str, room: float) -> int:
    return 1 if _width(text) <= room else math.ceil(_width(text) / (0.85 * room))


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
