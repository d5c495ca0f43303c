"""A user's file or Hugging Face data set as rows of cells. All are text, so `NA` and `007` stay words."""

import csv
import io
import json
import logging
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from align_eval._storage import recall, remember
from align_eval.core import AlignEvalError, Options, UsageError
from align_eval.tasks._hub import stream

FORMAT_OPTIONS = {"encoding": "utf-8-sig", "quotes": True, "sheet": "", "config": "", "split": "train"}
MAX_BYTES, MAX_ROWS, MAX_COLUMNS = 100_000_000, 100_000, 1_000

_NO_SEPARATOR = "\x1f"  # a file of one column, in which commas and semicolons are just text
_T = TypeVar("_T")


class Converted(str):
    """A cell that holds a date, a formatted number or a list. If it was typed as a word, the word is lost."""


class Row(NamedTuple):
    origin: str
    cells: list[str]
    fault: str = ""
    """Why the row could not be split into cells."""


@dataclass(frozen=True)
class Grid:
    """One place to look for a table: a sheet, or a text split at one separator. Blank rows are left out."""

    rows: Iterator[Row]
    sheet: str = ""
    separator: str = ""
    keyed: bool = False
    """The first row is the header and no other can be, as when it is made from JSON keys."""


def grids(path: str, options: Options, line_column: str = "") -> list[Grid]:
    """The ways to read `path`. With `line_column`, a .txt file that has no header holds just that column."""
    if path.startswith("hf://"):
        return [Grid(_json_rows(_hub_lines(path.removeprefix("hf://"), options), "row", path), keyed=True)]
    file, suffix = Path(path), Path(path).suffix.lower()
    try:
        if not file.is_file():
            raise UsageError(f"There is no file '{path}'. A Hugging Face data set is named hf://OWNER/NAME.")
        if suffix not in (".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".json", ".xlsx"):
            raise UsageError(
                f"{path}: save it as .csv, .tsv, .xlsx or .jsonl. The name must end that way too."
            )
        _check_size(file.stat().st_size, path)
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
    separators = (_NO_SEPARATOR, ",", ";", "\t")
    return [Grid(_split_rows(text, mark, options["quotes"]), separator=mark) for mark in separators]


def limited(rows: Iterable[_T], path: str) -> Iterator[_T]:
    for count, row in enumerate(rows):
        if count == MAX_ROWS:
            raise UsageError(
                f"{path} has more than {MAX_ROWS:,} rows, which is the limit. Use a sample of it."
            )
        yield row


def _check_size(size: int, name: str) -> None:
    if size > MAX_BYTES:
        raise UsageError(
            f"{name} is larger than {MAX_BYTES // 10**6} MB, which is the limit. Use a sample of it."
        )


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
    number = 0  # of records, as a spreadsheet counts: one cell may span lines
    while True:
        number += 1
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


def _json_rows(lines: Iterable[str], unit: str, path: str) -> Iterator[Row]:
    """A header of every key that occurs, then a row for each object."""
    records: dict[str, Any] = {}
    for number, line in limited((pair for pair in enumerate(lines, 1) if pair[1].strip()), path):
        try:
            record = json.loads(line, parse_int=str, parse_float=str, parse_constant=_json_constant)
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
            _check_size(size, f"hf://{name}")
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
    import openpyxl

    # openpyxl raises anything from KeyError to XML errors at a damaged file, and warns of styles it skips.
    try:
        unpacked = sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist())
        _check_size(unpacked, f"{path}, unpacked,")
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            if wanted and wanted not in book.sheetnames:
                raise UsageError.unknown("sheet", wanted, book.sheetnames)
            sheets = [sheet for sheet in book.worksheets if wanted in ("", sheet.title)]
            return [
                Grid(iter(list(limited(_sheet_rows(sheet), path))), sheet=sheet.title) for sheet in sheets
            ]
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(
            f"{path} is not a readable .xlsx workbook ({error}). Save it again, without a password."
        ) from error


def _sheet_rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs state a wrong size, which would cut the table short
    for number, row in enumerate(sheet.iter_rows(), 1):
        cells = [_sheet_cell(cell) for cell in row]
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            yield Row(f"row {number}", cells)


def _sheet_cell(cell: Any) -> str:
    from openpyxl.utils.escape import unescape

    value = cell.value
    if value is None or isinstance(value, str):
        return unescape(value or "")  # Excel writes a carriage return as _x000D_
    if isinstance(value, bool):
        return str(value).upper()
    shown_as_stored = isinstance(value, int | float) and cell.number_format in ("General", "0", "@")
    return str(value) if shown_as_stored else Converted(value)
