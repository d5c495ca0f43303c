"""A square matrix with labels on both sides, read as a table with a row for each cell."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, repeat
from typing import Any

from align_eval.core import Request, UsageError
from align_eval.tasks._user.formats import grids
from align_eval.tasks._user.grid import MAX_COLUMNS, NUMBER, Grid, Row, excerpt, fold, limited, listed, tidy
from align_eval.tasks._user.header import HEADER_WITHIN, Columns, one_sheet
from align_eval.tasks._user.missing import MISSING
from align_eval.tasks._user.table import Table

_LABELS_WITHIN = 4
"""The labels are in one of so many first columns, since row numbers or empty columns may stand before them."""


class NoMatrix(UsageError):
    """No row holds the labels of the rows below it."""


class SquareMatrix(Table):
    """A table with the columns `label1`, `label2` and `value`. An empty cell whose mirror has a value is left out."""

    def __init__(self, request: Request) -> None:
        options = {key: value for key, value in request.options.items() if not key.endswith("_column")}
        super().__init__(Request(path=request.path, options=options), ["label1", "label2", "value"])

    def _grids(self, options: dict[str, Any], columns: Columns) -> list[Grid]:
        matrices = [matrix for grid in grids(self._path, options) if (matrix := _located(grid, self._path))]
        if not matrices:
            raise NoMatrix(
                f"{self._path} is not a matrix with the same labels above its columns and before its rows."
            )
        one_sheet([grid for _, grid, _ in matrices], self._path)
        _, grid, rows = max(matrices, key=lambda matrix: matrix[0])
        return [grid._replace(rows=_cells(rows, self._path), keyed=True)]


def _as_in_r(label: str) -> str:
    """R's `read.csv` turns the column `ice cream` into `ice.cream`, and `4x4` into `X4x4`."""
    return re.sub(r"^x(?=[\d.])", "", re.sub(r"\W", ".", fold(label)))


def _is_label(cell: str) -> bool:
    """A number may be one too, but cannot show where the labels are."""
    return fold(cell) not in MISSING and not NUMBER.fullmatch(tidy(cell))


def _located(grid: Grid, path: str) -> tuple[int, Grid, list[Row]] | None:
    """How many labels the header names, and the rows from it on. It is the row that names most of those below."""
    rows = list(limited(grid.rows, path))
    first = rows[: HEADER_WITHIN + MAX_COLUMNS]
    labels = [{*map(_as_in_r, row.cells[:_LABELS_WITHIN] + row.cells[-1:])} for row in first]
    named = [
        len({*map(_as_in_r, filter(_is_label, row.cells))} & set().union(*labels[at + 1 :]))
        for at, row in enumerate(rows[:HEADER_WITHIN])
    ]
    if (most := max(named, default=0)) < 2:
        return None
    return most, grid, rows[named.index(most) :]


def _cells(rows: list[Row], path: str) -> Iterator[Row]:
    header, *body = rows
    if faulty := next((row for row in body if row.fault), None):
        raise UsageError(f"{path}, {faulty.origin}: {faulty.fault}.")
    if len(body) > MAX_COLUMNS:
        raise UsageError(f"{path} has more than {MAX_COLUMNS:,} rows, which is the limit for a matrix.")
    if (start := _label_column(header, body)) < 0:
        header, *body = (row._replace(cells=row.cells[::-1]) for row in rows)
        start = 0
    labels = [row.cells[start] if start < len(row.cells) else "" for row in body]
    header, *body = _without_remarks([header, *body], labels, start)
    titles = list(header.cells)
    while not tidy(titles[-1]):
        titles.pop()
    # The corner above the labels may be left out.
    no_corner = len(titles) == len(body) and _as_in_r(titles[0]) in map(_as_in_r, labels) and not start
    titles = titles if no_corner else titles[start + 1 :]
    order = _joined(labels, titles, header, body, path)

    values: dict[tuple[int, int], str] = {}
    for i, row in enumerate(body):
        if "".join(row.cells[start + 1 + len(titles) :]).strip():
            raise UsageError(f"{path}, {row.origin}: more cells than there are labels above them.")
        values |= {
            (i, j): cell for j, cell in zip(order, chain(row.cells[start + 1 :], repeat("")), strict=False)
        }
    yield Row(header.origin, ["label1", "label2", "value"])
    for (i, j), cell in values.items():
        if fold(cell) not in MISSING or (i < j and fold(values[j, i]) in MISSING):
            yield Row(f"{body[i].origin}, column {excerpt(tidy(labels[j]))}", [labels[i], labels[j], cell])


def _without_remarks(rows: list[Row], labels: list[str], start: int) -> list[Row]:
    """The rows without the named columns after the labels that have neither a row nor a number."""
    known = {"", *map(_as_in_r, labels)}
    remarks = {
        at
        for at, name in enumerate(rows[0].cells)
        if at > start and _as_in_r(name) not in known
        if not any(NUMBER.fullmatch(tidy(cell)) for row in rows[1:] for cell in row.cells[at : at + 1])
    }
    return [row._replace(cells=[c for at, c in enumerate(row.cells) if at not in remarks]) for row in rows]


def _label_column(header: Row, body: Sequence[Row]) -> int:
    """The column whose cells the header names most, or -1 if that is the last."""
    titles = {*map(_as_in_r, filter(_is_label, header.cells))}
    named = {
        at: sum(_as_in_r(row.cells[at]) in titles for row in body if at < len(row.cells))
        for at in (*range(_LABELS_WITHIN), -1)
    }
    return max(named, key=named.__getitem__)


def _joined(labels: list[str], titles: list[str], header: Row, body: Sequence[Row], path: str) -> list[int]:
    """For each column, the row that has its label."""
    spellings: tuple[Callable[[str], str], ...] = (tidy, fold, _as_in_r)
    for spelled in spellings:
        rows = {spelled(label): i for i, label in enumerate(labels)}
        if len(rows) == len(labels) and sorted(map(spelled, titles)) == sorted(rows):
            return [rows[spelled(title)] for title in titles]
    down, across = (Counter(map(_as_in_r, side)) for side in (labels, titles))
    problems = [
        f"{row.origin} ({excerpt(label)}) "
        + ("has no column" if down[_as_in_r(label)] == 1 else "is repeated")
        for row, label in zip(body, labels, strict=True)
        if down[_as_in_r(label)] > 1 or _as_in_r(label) not in across
    ] + [
        f"the column {excerpt(title)} in {header.origin} "
        + ("has no row" if across[_as_in_r(title)] == 1 else "is repeated")
        for title in titles
        if across[_as_in_r(title)] > 1 or _as_in_r(title) not in down
    ]
    what = "The labels of its rows and columns differ"
    if len(labels) != len(titles):
        what = f"It is not square, with {len(labels)} rows and {len(titles)} columns"
    raise UsageError(f"{path} cannot be read as a matrix. {what}: {listed(problems, 10)}.")
