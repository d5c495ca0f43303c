"""An Excel workbook's sheets, as they are shown to whoever opens it."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from align_eval.core import UsageError
from align_eval.tasks._user.grid import CELL, CONVERTED, MAX_COLUMNS, Grid, check_limits

MAX_UNPACKED = 10**8
_MOST_COMPRESSED = 100
"""A table packs to about a tenth of its size. Far less is the sign of a file that is made to fill the memory."""


def sheets(file: Path, wanted: str, path: str) -> list[Grid]:
    from openpyxl import load_workbook

    with _reading(path):
        with ZipFile(file) as archive:
            size = sum(part.file_size for part in archive.infolist())
        if size > (limit := min(MAX_UNPACKED, 10**6 + _MOST_COMPRESSED * file.stat().st_size)):
            raise UsageError(f"{path} unpacks to more than {limit:,} bytes, its limit. Save it as .csv.")
        book = load_workbook(io.BytesIO(file.read_bytes()), read_only=True)
    if wanted and wanted not in book.sheetnames:
        raise UsageError.unknown("sheet", wanted, book.sheetnames)
    shown = [wanted] if wanted else [each.title for each in book.worksheets if each.sheet_state == "visible"]
    with _reading(path):
        return [_grid(book[name], path) for name in shown]


@contextmanager
def _reading(path: str) -> Iterator[None]:
    """openpyxl raises anything from KeyError to XML errors at a damaged file, and warns of styles that it skips."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (UsageError, MemoryError):
        raise
    except Exception as error:
        raise UsageError(
            f"{path} is not a readable .xlsx workbook ({error}). Save it again, without a password."
        ) from error


def _grid(sheet: Any, path: str) -> Grid:
    # openpyxl's full reader makes every cell of a merged range, and its quick one does not know what is hidden.
    # The parser beneath both gives just the cells that are stored.
    from openpyxl.cell.read_only import ReadOnlyCell
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet._reader import WorkSheetParser

    book, stored = sheet.parent, {}
    parser = WorkSheetParser(sheet._get_source(), sheet._shared_strings, True, book.epoch, book._date_formats)
    for number, row in parser.parse():
        if texts := {c["column"]: text for c in row if (text := _text(ReadOnlyCell(sheet, **c))).strip()}:
            stored[number] = texts
    check_limits(path, rows=max(stored, default=0), cells=sum(map(max, stored.values())))
    spans = [*filter(_is_hidden, parser.column_dimensions.values())]
    columns = {at for span in spans for at in range(int(span["min"]), min(int(span["max"]), MAX_COLUMNS) + 1)}
    rows = [number for number in stored if _is_hidden(parser.row_dimensions.get(str(number), {}))]
    hidden = [f"column {get_column_letter(at)}" for at in sorted(columns & set().union(*stored.values()))]
    for number in rows:
        del stored[number]

    def shown(texts: dict[int, str]) -> str:
        cells = (texts.get(at, "") for at in range(1, max(texts, default=0) + 1) if at not in columns)
        return CELL.join(cells).rstrip(CELL)

    texts_by_row = (shown(stored.pop(number, {})) for number in range(1, max(stored, default=0) + 1))
    return Grid(path, texts_by_row, sheet=sheet.title, hidden=hidden + [f"row {number}" for number in rows])


def _is_hidden(attributes: dict[str, str]) -> bool:
    return attributes.get("hidden") in ("1", "true")


def _text(cell: Any) -> str:
    from openpyxl.utils.escape import unescape

    value = cell.value
    if value is None or isinstance(value, str):
        return unescape(value or "").replace(CELL, " ")  # Excel writes a carriage return as _x000D_
    if isinstance(value, bool):
        return str(value).upper()
    shown_as_stored = isinstance(value, int | float) and cell.number_format in ("General", "0", "@")
    return str(value) if shown_as_stored else f"{CONVERTED}{value}"
