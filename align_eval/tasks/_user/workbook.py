"""An Excel workbook's sheets, as they are shown to whoever opens it."""

import io
import warnings
import zipfile
from typing import Any

from align_eval.core import UsageError
from align_eval.tasks._user.grid import Converted, Grid, Row, check_size, limited, listed


def sheets(data: bytes, wanted: str, path: str) -> list[Grid]:
    from openpyxl import load_workbook

    # openpyxl raises anything from KeyError to XML errors at a damaged file, and warns of styles it skips.
    try:
        check_size(
            sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()), f"{path}, unpacked,"
        )
        with warnings.catch_warnings(action="ignore"):
            # Only the full reader knows what is hidden. Only the other skips the space up to a stray, far cell.
            layout, book = (load_workbook(io.BytesIO(data), mode, data_only=True) for mode in (False, True))
            if wanted and wanted not in book.sheetnames:
                raise UsageError.unknown("sheet", wanted, book.sheetnames)
            shown = [sheet.title for sheet in book.worksheets if sheet.sheet_state == "visible"]
            return [_grid(book[name], layout[name], path) for name in ([wanted] if wanted else shown)]
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(
            f"{path} is not a readable .xlsx workbook ({error}). Save it again, without a password."
        ) from error


def _grid(sheet: Any, layout: Any, path: str) -> Grid:
    rows = {number for number, size in layout.row_dimensions.items() if size.hidden}
    hidden = [size for size in layout.column_dimensions.values() if size.hidden]
    columns = {number for size in hidden for number in range(size.min, size.max + 1)}
    sheet.reset_dimensions()  # some programs state a wrong size, which would cut the table short
    filled = (
        (number, row) for number, row in enumerate(sheet.rows, 1) if any(_text(cell).strip() for cell in row)
    )
    kept, left_out = [], {}
    for number, row in limited(filled, path):
        if number in rows:
            left_out[f"row {number}"] = True
            continue
        left_out |= {
            f"column {c.column_letter}": True for at, c in enumerate(row, 1) if at in columns and c.value
        }
        cells = [_text(cell) for at, cell in enumerate(row, 1) if at not in columns]
        while cells and not cells[-1].strip():
            cells.pop()
        kept += [Row(f"row {number}", cells)] if cells else []
    remark = (
        f"what is hidden or filtered out is not read ({listed([*left_out], 5)}). Unhide it to have it read"
    )
    return Grid(iter(kept), sheet.title, remark=remark if left_out else "")


def _text(cell: Any) -> str:
    from openpyxl.utils.escape import unescape

    value = cell.value
    if value is None or isinstance(value, str):
        return unescape(value or "")  # Excel writes a carriage return as _x000D_
    if isinstance(value, bool):
        return str(value).upper()
    shown_as_stored = isinstance(value, int | float) and cell.number_format in ("General", "0", "@")
    return str(value) if shown_as_stored else Converted(value)
