"""A user's file or Hugging Face data set as rows of text."""

import csv
import gzip
import json
import logging
import re
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from align_eval._storage import recall, remember
from align_eval.core import AlignEvalError, Options, UsageError
from align_eval.tasks._hub import stream
from align_eval.tasks._user.grid import CELL, CONVERTED, FAULT, HEADER_WITHIN, RETYPED, Grid, check_limits
from align_eval.tasks._user.workbook import sheets

FORMAT_OPTIONS = {"encoding": "utf-8-sig", "quotes": True, "sheet": "", "config": "", "split": "train"}
_FORMATS = re.compile(r"\.(xlsx|parquet)$|\.(csv|tsv|txt|jsonl|ndjson|json)(\.gz)?$")
_BLOCK, _LONGEST_LINE = 2**18, 4_000_000


def grids(path: str, options: Options, line_column: str = "") -> list[Grid]:
    """The ways to read `path`. With `line_column`, a .txt file that has no header holds just that column."""
    if path.startswith("hf://"):
        records = _hub_lines(path.removeprefix("hf://"), options)
        return [Grid(path, _json_rows(lambda: records, path, RETYPED), keyed=True)]
    file = Path(path).expanduser()
    try:
        if not file.is_file():
            raise UsageError(f"There is no file '{path}'. A Hugging Face data set is named hf://OWNER/NAME.")
        check_limits(path, size=file.stat().st_size)
    except OSError as error:
        raise UsageError(f"Cannot read '{path}': {error.strerror}.") from error
    if not (named := _FORMATS.search(path.lower())):
        raise UsageError(
            f"{path}: save it as .csv, .tsv, .csv.gz, .xlsx, .parquet or .jsonl. The name must end that way too. "
            "Arrays, as from a .mat, .npy or .nii file, go into an .npz, which rdm:, triplets: and responses: read."
        )
    if named[1] == "xlsx":
        return sheets(file, options["sheet"], path)
    if named[1] == "parquet":
        return [Grid(path, _parquet_rows(file, path), keyed=True)]

    blocks = partial(_blocks, file, options["encoding"], path)
    grid = partial(Grid, path, survey=lambda: deque(blocks(), maxlen=0))

    def lines() -> Iterator[str]:
        # `str.splitlines` would also break at form feeds and U+2028, which may stand inside a sentence.
        return chain.from_iterable(block.removesuffix("\n").split("\n") for block in blocks())

    if "json" in named[2]:
        return [Grid(path, _json_rows(lines, path), "line", keyed=True)]
    start = next(blocks(), "")
    # In a sentence, unlike a header, a space follows each comma.
    first_cells = re.split("\t|[,;](?! )", start.lstrip().partition("\n")[0].lower())
    if named[2] == "txt" and line_column and line_column not in (cell.strip(' "') for cell in first_cells):
        return [grid(chain([line_column], map(str.strip, lines())), "line", keyed=True)]
    # R's write.table quotes every line's first cell, and by default splits at spaces.
    from_r = options["quotes"] and not re.search(r'^[^"\n]', start, re.MULTILINE)
    # No text holds CELL, so that gives one column, in which commas and semicolons are just text.
    return [
        grid(_over_row_names(_split(lines(), mark, options["quotes"]), mark, from_r), separator=mark)
        for mark in (f"{CELL},;\t " if from_r else f"{CELL},;\t")
    ]


def _blocks(file: Path, encoding: str, path: str) -> Iterator[str]:
    """A file's text, some whole lines at a time, for as long as it is within the limits."""
    opener: Any = gzip.open if file.suffix.lower() == ".gz" else open
    size = lines = cells = 0
    try:
        with opener(file, "rt", encoding=encoding, errors="surrogateescape") as text:
            while block := text.read(_BLOCK) + (rest := text.readline(_LONGEST_LINE)):
                data = np.frombuffer(block.encode(), np.uint8)  # fails at a byte that could not be decoded
                ends, *separators = (int(np.count_nonzero(data == mark)) for mark in b"\n,;\t")
                size, lines, cells = size + len(data), lines + ends, cells + max(separators)
                check_limits(path, size=size, rows=lines - HEADER_WITHIN, cells=cells)
                if len(rest) == _LONGEST_LINE:
                    raise UsageError(
                        f"{path} has a line of more than {_LONGEST_LINE:,} characters, which is the limit. "
                        "Save it with one row to a line."
                    )
                yield block.replace(CELL, " ")
    except LookupError as error:
        raise UsageError(f"Unknown encoding '{encoding}'. Common ones: utf-8, cp1252, utf-16.") from error
    except UnicodeError as error:
        lines += block.count("\n", 0, error.start) if isinstance(error, UnicodeEncodeError) else 0
        raise UsageError(
            f"{path}, line {lines + 1}: the text is not {encoding.removesuffix('-sig')}. Save it as UTF-8, or "
            'name its encoding, as in --task-arg encoding=cp1252 (Excel\'s "Unicode Text" is utf-16).'
        ) from error
    except (OSError, EOFError, zlib.error) as error:
        raise UsageError(f"Cannot read '{path}': {getattr(error, 'strerror', None) or error}.") from error


def _split(lines: Iterator[str], separator: str, quotes: bool) -> Iterator[str]:
    """The rows, as a spreadsheet counts them. Up to the first quotation mark, each line is one."""
    for line in lines:
        if quotes and '"' in line:
            break
        yield line.replace(separator, CELL)
    else:
        return
    # The readers of pandas and Arrow would take `"Run," she said` for `Run, she said`. This one is strict.
    ended = (f"{each}\n" for each in chain([line], lines))
    reader = csv.reader(ended, delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        try:
            yield from map(CELL.join, reader)
            return
        except csv.Error as error:
            unclosed = "a quotation mark opens a cell but does not end it"
            fault = "a cell is far too long" if "field limit" in str(error) else unclosed
            yield f"{FAULT}{fault}. If quotation marks are just text, set quotes=false"


def _over_row_names(rows: Iterator[str], separator: str, quoted: bool) -> Iterator[str]:
    """R's header has no cell above the rows' names. Without quotation marks, only row numbers before a tab count."""
    head = list(islice(rows, HEADER_WITHIN))
    header, *body = [row for row in head if row.strip() and not row.startswith(FAULT)] or [""]
    if {row.count(CELL) for row in body} == {header.count(CELL) + 1}:
        numbers = {name for row in body if (name := row.partition(CELL)[0]).isdigit()}
        last_is_filled = any(row.rpartition(CELL)[2].strip() for row in body)
        if quoted or (separator == "\t" and len(numbers) == len(body) and last_is_filled):
            head[head.index(header)] = CELL + header
    yield from chain(head, rows)


def _parquet_rows(file: Path, path: str) -> Iterator[str]:
    import pyarrow as pa
    import pyarrow.compute as pc
    from pyarrow.parquet import ParquetFile

    def text(column: Any) -> Any:
        if pa.types.is_nested(column.type) or pa.types.is_binary(column.type):
            return pa.repeat(f"{CONVERTED}{column.type}", len(column))
        cells = pc.replace_substring(column.cast(pa.string()), CELL, " ")
        is_date = pa.types.is_temporal(column.type)
        return (pc.binary_join_element_wise(CONVERTED, cells, "") if is_date else cells).fill_null(" ")

    try:
        with ParquetFile(file) as table:
            about, names = table.metadata, table.schema_arrow.names
            size = sum(about.row_group(at).total_byte_size for at in range(about.num_row_groups))
            check_limits(path, size=size, rows=about.num_rows, cells=about.num_rows * about.num_columns)
            yield CELL.join(name.replace(CELL, " ") for name in names)
            for batch in table.iter_batches(1024, use_threads=False):
                yield from pc.binary_join_element_wise(*map(text, batch.columns), CELL).to_pylist()
    except (OSError, ValueError, pa.ArrowException) as error:
        raise UsageError(f"{path} is not a readable .parquet file ({error}). Save it again.") from error


def _json_rows(lines: Callable[[], Iterable[str]], path: str, number_mark: str = "") -> Iterator[str]:
    """A header of every key that occurs, then a row for each line."""
    number = f"{number_mark}{{}}".format
    decoder = json.JSONDecoder(parse_int=number, parse_float=number, parse_constant=_json_constant)

    def record(line: str) -> dict[str, Any] | None:
        with suppress(ValueError, RecursionError):
            return value if isinstance(value := decoder.decode(line), dict) else None
        return None

    keys: dict[str, Any] = {}
    deque(lines(), maxlen=0)  # a file past the limits is refused before any of it is parsed
    for line in lines():
        keys |= record(line) or {}
        check_limits(path, columns=len(keys))
    if not keys and any(map(str.strip, lines())):
        raise UsageError(
            f"{path} is not JSON Lines: each line must hold one whole object, {{...}}. Save it so, or as .csv."
        )
    yield CELL.join(map(_json_cell, keys))
    for line in lines():
        if (values := record(line)) is not None:
            yield CELL.join([_json_cell(values.get(key)) for key in keys]) or " "
        else:
            yield line.strip() and f"{FAULT}this is not one JSON object"


def _json_constant(name: str) -> str | None:
    return None if name == "NaN" else name  # a bare NaN is how Python writes a missing value


def _json_cell(value: Any) -> str:
    if isinstance(value, list | dict):
        value = CONVERTED + json.dumps(value, ensure_ascii=False)
    text = json.dumps(value) if isinstance(value, bool) else value or ""
    # Half of a surrogate pair is no text. It becomes the control character SUB, which is refused as any other.
    return re.sub("[\ud800-\udfff]", "\x1a", text).replace(CELL, " ")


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
        for record in stream(repository, **arguments):
            lines.append(json.dumps(record, default=lambda value: [type(value).__name__]))
            size += len(lines[-1])
            check_limits(f"hf://{name}", size=size, rows=len(lines))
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
