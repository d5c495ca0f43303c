"""A user's file or Hugging Face data set as rows of cells."""

import csv
import io
import itertools
import json
import logging
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from align_eval._storage import recall, remember
from align_eval.core import AlignEvalError, Options, UsageError
from align_eval.tasks._hub import stream
from align_eval.tasks._user.grid import Converted, Grid, Retyped, Row, check_size, limited, listed

FORMAT_OPTIONS = {
    "encoding": "utf-8-sig",
    "quotes": True,
    "sheet": "",
    "config": "",
    "split": "train",
}
_NO_SEPARATOR = "\x1f"  # a file of one column, in which commas and semicolons are just text


def grids(path: str, options: Options, line_column: str = "") -> list[Grid]:
    """The ways to read `path`. With `line_column`, a .txt file that has no header holds just that column."""
    if path.startswith("hf://"):
        lines = _hub_lines(path.removeprefix("hf://"), options)
        return [Grid(_json_rows(lines, "row", path, Retyped), keyed=True)]
    file, suffix = Path(path).expanduser(), Path(path).suffix.lower()
    try:
        if not file.is_file():
            raise UsageError(f"There is no file '{path}'. A Hugging Face data set is named hf://OWNER/NAME.")
        if suffix not in (".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".json", ".xlsx"):
            raise UsageError(
                f"{path}: save it as .csv, .tsv, .xlsx or .jsonl. The name must end that way too."
            )
        check_size(file.stat().st_size, path)
        data = file.read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read '{path}': {error.strerror}.") from error
    if suffix == ".xlsx":
        return _sheets(data, options["sheet"], path)

    text = _decode(data, options["encoding"], path)
    if "json" in suffix:
        return [Grid(_json_rows(_lines(text), "line", path), keyed=True)]
    if suffix == ".txt" and line_column:
        # In a sentence, unlike a header, a space follows each comma.
        first_cells = re.split("\t|[,;](?! )", next(_lines(text.lstrip()), "").lower())
        if line_column not in (cell.strip(' "\n') for cell in first_cells):
            return [Grid(_line_rows(text, line_column), keyed=True)]
    # R's write.table quotes every line's first cell, and by default splits at spaces.
    from_r = options["quotes"] and not re.search(r'^[^"\r\n]', text, re.MULTILINE)
    marks = f"{_NO_SEPARATOR},;\t " if from_r else f"{_NO_SEPARATOR},;\t"
    splits = {mark: _split_rows(text, mark, options["quotes"]) for mark in marks}
    return [Grid(_over_row_names(rows) if from_r else rows, separator=mark) for mark, rows in splits.items()]


def _over_row_names(rows: Iterable[Row]) -> Iterator[Row]:
    """R's header has no cell above the rows' names."""
    for number, row in enumerate(every := list(rows)):
        short = not number and {len(other.cells) for other in every[1:]} == {len(row.cells) + 1}
        yield row._replace(cells=["", *row.cells]) if short else row


def _decode(data: bytes, encoding: str, path: str) -> str:
    try:
        return data.decode(encoding)
    except LookupError as error:
        raise UsageError(f"Unknown encoding '{encoding}'. Common ones: utf-8, cp1252, utf-16.") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(
            f"{path}, line {line}: the text is not {encoding.removesuffix('-sig')}. Save it as UTF-8, or "
            'name its encoding, as in --task-arg encoding=cp1252 (Excel\'s "Unicode Text" is utf-16).'
        ) from error


def _lines(text: str) -> Iterator[str]:
    # `str.splitlines` would also break at form feeds and U+2028, which may stand inside a sentence.
    return io.StringIO(text, newline=None)


def _line_rows(text: str, column: str) -> Iterator[Row]:
    yield Row("header", [column])
    yield from (Row(f"line {number}", [line]) for number, line in enumerate(_lines(text), 1) if line.strip())


def _split_rows(text: str, separator: str, quotes: bool) -> Iterator[Row]:
    quoting: Any = csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE
    reader = csv.reader(
        _lines(text), delimiter=separator, quoting=quoting, skipinitialspace=True, strict=True
    )
    for number in itertools.count(1):  # of records, as a spreadsheet counts: one cell may span lines
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            fault = (
                "a cell is far too long"
                if "field limit" in str(error)
                else "a quotation mark opens a cell but does not end it"
            )
            yield Row(f"row {number}", [], f"{fault}. If quotation marks are just text, set quotes=false")
        else:
            if "".join(cells).strip():
                yield Row(f"row {number}", cells)


def _json_rows(lines: Iterable[str], unit: str, path: str, as_number: type[str] = str) -> Iterator[Row]:
    """A header of every key that occurs, then a row for each object."""
    records: dict[str, Any] = {}
    for number, line in limited((pair for pair in enumerate(lines, 1) if pair[1].strip()), path):
        try:
            record = json.loads(
                line, parse_int=as_number, parse_float=as_number, parse_constant=_json_constant
            )
        except (ValueError, RecursionError):
            record = None
        records[f"{unit} {number}"] = record if isinstance(record, dict) else None
    if records and not any(records.values()):
        raise UsageError(f"{path} is not JSON Lines: each line must hold one whole object, {{...}}.")
    keys = list(dict.fromkeys(key for record in records.values() for key in record or ()))
    if keys:
        yield Row("keys", keys)
    for origin, record in records.items():
        if record is None:
            yield Row(origin, [], "this is not one JSON object")
        else:
            yield Row(origin, [_json_cell(record.get(key)) for key in keys])


def _json_constant(name: str) -> str | None:
    return None if name == "NaN" else name  # a bare NaN is how Python writes a missing value


def _json_cell(value: Any) -> str:
    if isinstance(value, list | dict):
        return Converted(json.dumps(value, ensure_ascii=False))
    return json.dumps(value) if isinstance(value, bool) else value or ""


def _hub_lines(name: str, options: Options) -> list[str]:
    """A data set as JSON Lines. The last copy from the Hub is kept for when it cannot be reached."""
    local = bool(name) and Path(name).is_dir()
    repository, _, revision = name.removeprefix("datasets/").partition("@")
    if local:
        repository, revision = str(Path(name).absolute()), ""
    elif not re.fullmatch(r"\w[\w.-]*/[\w.-]+", repository):
        raise UsageError(f"hf://{name} is neither hf://OWNER/NAME, with an optional @REVISION, nor a folder.")
    arguments = {"name": options["config"] or None, "split": options["split"], "revision": revision or None}
    key = [repository, arguments]
    lines, size = [], 0
    try:
        for record in limited(stream(repository, **arguments), f"hf://{name}"):
            lines.append(json.dumps(record, default=lambda value: [type(value).__name__]))
            size += len(lines[-1])
            check_size(size, f"hf://{name}")
    except UsageError:
        raise
    except AlignEvalError as error:
        if local or (kept := recall("hub", key)) is None:
            raise UsageError(
                f"Could not read the data set {name} ({error}). Check its name, and the options config and "
                "split. To run offline, first run `align-eval fetch` with a connection."
            ) from error
        logging.getLogger("align_eval").warning(f"Using the cached copy of the data set {name} ({error}).")
        return kept
    if not local:
        remember("hub", key, lines)
    return lines


def _sheets(data: bytes, wanted: str, path: str) -> list[Grid]:
    """An Excel workbook's sheets, as they are shown to whoever opens it."""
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
            return [_sheet_grid(book[name], layout[name], path) for name in ([wanted] if wanted else shown)]
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(
            f"{path} is not a readable .xlsx workbook ({error}). Save it again, without a password."
        ) from error


def _sheet_grid(sheet: Any, layout: Any, path: str) -> Grid:
    rows = {number for number, size in layout.row_dimensions.items() if size.hidden}
    hidden = [size for size in layout.column_dimensions.values() if size.hidden]
    columns = {number for size in hidden for number in range(size.min, size.max + 1)}
    sheet.reset_dimensions()  # some programs state a wrong size, which would cut the table short
    filled = (
        (number, row)
        for number, row in enumerate(sheet.rows, 1)
        if any(_cell_text(cell).strip() for cell in row)
    )
    kept, left_out = [], {}
    for number, row in limited(filled, path):
        if number in rows:
            left_out[f"row {number}"] = True
            continue
        left_out |= {
            f"column {c.column_letter}": True for at, c in enumerate(row, 1) if at in columns and c.value
        }
        cells = [_cell_text(cell) for at, cell in enumerate(row, 1) if at not in columns]
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            kept.append(Row(f"row {number}", cells))
    remark = (
        f"what is hidden or filtered out is not read ({listed([*left_out], 5)}). Unhide it to have it read"
    )
    return Grid(iter(kept), sheet.title, remark=remark if left_out else "")


def _cell_text(cell: Any) -> str:
    from openpyxl.utils.escape import unescape

    value = cell.value
    if value is None or isinstance(value, str):
        return unescape(value or "")  # Excel writes a carriage return as _x000D_
    if isinstance(value, bool):
        return str(value).upper()
    shown_as_stored = isinstance(value, int | float) and cell.number_format in ("General", "0", "@")
    return str(value) if shown_as_stored else Converted(value)
