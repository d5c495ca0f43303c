"""Square matrices with labels on both sides, from a table or from an `.npz`, as rows of pairs."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from align_eval.core import Array, Request, UsageError
from align_eval.tasks._user.cells import Cells, Coded, doubtful
from align_eval.tasks._user.checks import CheckedRows, Lazy
from align_eval.tasks._user.formats import grids
from align_eval.tasks._user.grid import FAULT, HEADER_WITHIN, NUMBER, Grid, Row, excerpt, fold, listed, tidy
from align_eval.tasks._user.header import one_sheet
from align_eval.tasks._user.missing import MISSING, Missing

MAX_ITEMS = 5_000
_LABELS_WITHIN = 4
"""The labels are in one of so many first columns, since row numbers or empty columns may stand before them."""


class NoMatrix(UsageError):
    """No row holds the labels of the rows below it."""


class Pairs(NamedTuple):
    """What a file holds on each row: two items and a value, which may be missing."""

    rows: CheckedRows
    items: Coded
    values: Array
    participants: Array | None = None
    covariates: Array | None = None


def check_items(count: int, path: str) -> None:
    if count > MAX_ITEMS:
        raise UsageError(
            f"{path} has more than {MAX_ITEMS:,} items, which is the limit for a matrix. Use a part of it."
        )


def as_pairs(
    request: Request,
    texts: list[str],
    origins: Lazy,
    matrices: Array,
    unclear: Array | bool = False,
    cell: Callable[[int, int], str] = lambda *_: "",
) -> Pairs:
    """A row for each cell of participants x items x items, but for a cell that adds nothing to its mirror."""
    count, given = len(texts), ~np.isnan(matrices)
    mirror_given = np.ascontiguousarray(given.swapaxes(1, 2))
    above = ~np.tri(count, dtype=bool)
    wanted = given | (above & ~mirror_given)
    if ((matrices == matrices.swapaxes(1, 2)) | ~(given & mirror_given)).all():
        wanted &= ~(np.tri(count, k=-1, dtype=bool) & mirror_given)
    places, shape = np.flatnonzero(wanted).astype(np.int32), matrices.shape
    origin = partial(_origin, origins, texts, shape)
    rows, values = CheckedRows(request, Lazy(origin, places)), matrices[wanted].astype(float, copy=False)
    pairs = np.column_stack(np.divmod(places % count**2, count))
    rows.check_numbers(
        "value", values, np.broadcast_to(unclear, shape)[wanted], lambda row: cell(*pairs[row])
    )
    values[np.isinf(values)] = np.nan
    rows.refuse_codes("value", values, rows.missing.unnamed(matrices))
    return Pairs(rows, Coded(texts, pairs), values, places // count**2 if shape[0] > 1 else None)


def _origin(origins: Lazy, texts: list[str], shape: tuple[int, ...], place: int) -> str:
    who, i, j = np.unravel_index(place, shape)
    return f"{f'participant {who}, ' if shape[0] > 1 else ''}{origins[i]}, column {excerpt(texts[j])}"


def read_matrix(request: Request) -> Pairs:
    path = request.path
    if not (found := [matrix for grid in grids(path, request.options) if (matrix := _located(grid))]):
        raise NoMatrix(f"{path} is not a matrix with the same labels above its columns and before its rows.")
    one_sheet([grid for _, grid, _ in found], path)
    _, grid, header = max(found, key=lambda matrix: matrix[0])
    names = header.cells
    check_items(sum(map(_is_label, names)) - _LABELS_WITHIN, path)
    cells = Cells(_whole(grid, header), path)
    check_items(len(cells), path)
    origins = Lazy(f"{grid.unit} {{}}".format, cells.row_numbers)

    start = _label_column(names, cells)
    labels = cells.column(start).tolist()
    known = {*map(_as_in_r, labels)}
    if (
        len(names) >= len(cells)
        and not start
        and _as_in_r(names[0]) in known
        and not tidy("".join(names[len(cells) :]))
    ):
        names = ["", *names]  # the corner above the labels may be left out
    names += [""] * (cells.widest - len(names))
    positions = (
        [*range(start)]
        if start >= _LABELS_WITHIN or start == cells.widest - 1
        else [*range(start + 1, len(names))]
    )
    values, spellings = cells.numbers(positions, Missing(request.options["missing"]))
    # A named column that has neither a row nor a number holds remarks.
    has_number = np.asarray(np.isfinite(values).any(axis=0))
    columns = [k for k, at in enumerate(positions) if has_number[k] or _as_in_r(names[at]) in {"", *known}]
    while columns and not tidy(names[at := positions[columns[-1]]]):
        if len(surplus := np.flatnonzero(cells.column(at).where(str.strip))):
            raise UsageError(f"{path}, {origins[surplus[0]]}: more cells than there are labels above them.")
        columns.pop()
    rows = _joined(labels, [names[positions[k]] for k in columns], grid.origin(header), origins, path)
    order = np.array(columns)[np.argsort(rows)]
    values, unclear = values.take(order, 1), doubtful(spellings.take(order, 1).ravel(), grid.separator)

    def cell(row: int, column: int) -> str:
        return cells.text(row, positions[order[column]])

    named = CheckedRows(request, origins)
    texts = named.check_texts("label", cells.column(start)).tolist()
    named.finish()
    return as_pairs(request, texts, origins, values[None], unclear.reshape(values.shape), cell)


def _whole(grid: Grid, header: Row) -> Iterator[tuple[int, str]]:
    for number, text in grid.below(header):
        if text.startswith(FAULT):
            raise UsageError(f"{grid.path}, {grid.unit} {number}: {text[1:]}.")
        yield number, text


def _as_in_r(label: str) -> str:
    """R's `read.csv` turns the column `ice cream` into `ice.cream`, and `4x4` into `X4x4`."""
    return re.sub(r"^x(?=[\d.])", "", re.sub(r"\W", ".", fold(label)))


def _is_label(cell: str) -> bool:
    """A number may be one too, but cannot show where the labels are."""
    return fold(cell) not in MISSING and not NUMBER.fullmatch(tidy(cell))


def _located(grid: Grid) -> tuple[int, Grid, Row] | None:
    """How many labels the header names, and the header. It is the row that names most of those below it."""
    head = [cells if len(cells := row.cells) > 1 else [] for row in grid.head]
    labels = [{*map(_as_in_r, cells[:_LABELS_WITHIN] + cells[-1:])} for cells in head]
    named = [
        len({*map(_as_in_r, filter(_is_label, cells))} & set().union(*labels[at + 1 :]))
        for at, cells in enumerate(head[:HEADER_WITHIN])
    ]
    most = max(named, default=0)
    return (most, grid, grid.head[named.index(most)]) if most > 1 else None


def _label_column(names: Sequence[str], cells: Cells) -> int:
    """The column whose cells the header names most: one of the first, or the last."""
    titles = {*map(_as_in_r, filter(_is_label, names))}
    starts = {at: cells.column(at).texts[:200] for at in (*range(_LABELS_WITHIN), cells.widest - 1)}
    return max(starts, key=lambda at: sum(_as_in_r(cell) in titles for cell in starts[at]))


def _joined(
    labels: list[str], titles: list[str], header: str, origins: Sequence[str], path: str
) -> list[int]:
    """For each column, the row that has its label."""
    spellings: tuple[Callable[[str], str], ...] = (tidy, fold, _as_in_r)
    for spelled in spellings:
        rows = {spelled(label): i for i, label in enumerate(labels)}
        if len(rows) == len(labels) and sorted(map(spelled, titles)) == sorted(rows):
            return [rows[spelled(title)] for title in titles]
    down, across = (Counter(map(_as_in_r, side)) for side in (labels, titles))
    problems = [
        f"{origin} ({excerpt(label)}) " + ("has no column" if down[_as_in_r(label)] == 1 else "is repeated")
        for origin, label in zip(origins, labels, strict=True)
        if down[_as_in_r(label)] > 1 or _as_in_r(label) not in across
    ] + [
        f"the column {excerpt(title)} in {header} "
        + ("has no row" if across[_as_in_r(title)] == 1 else "is repeated")
        for title in titles
        if across[_as_in_r(title)] > 1 or _as_in_r(title) not in down
    ]
    what = "The labels of its rows and columns differ"
    if len(labels) != len(titles):
        what = f"It is not square, with {len(labels)} rows and {len(titles)} columns"
    raise UsageError(f"{path} cannot be read as a matrix. {what}: {listed(problems, 10)}.")
