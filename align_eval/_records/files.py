"""Result files and folders, as users and their tools leave them: nested, linked or compressed."""

import gzip
import json
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import jsonlines

from align_eval._records.record import Record, checked
from align_eval._storage import replacing
from align_eval.core import UsageError

UNREADABLE = (ValueError, OSError, EOFError, zlib.error)
_SUFFIXES = (".jsonl", ".jsonl.gz")
# What macOS and Jupyter put beside a file: its attributes, and an earlier copy.
_BY_PRODUCTS = ("._", ".ipynb_checkpoints")
_LONGEST_LINE = 2**24
"""In characters. A record has a few thousand."""


def opened(path: Path) -> IO[str]:
    return (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding="utf-8-sig")


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_bytes(gzip.compress(text.encode(), mtime=0) if path.suffix == ".gz" else text.encode())


def strict_json(value: Mapping[str, Any]) -> str:
    return json.dumps(value, allow_nan=False, separators=(",", ":"))


def read_file(path: Path) -> list[Record]:
    try:
        with opened(path) as file:
            if not (
                records := list(map(checked, jsonlines.Reader(_lines(file)).iter(type=dict, skip_empty=True)))
            ):
                raise ValueError(
                    "it is empty, as after a failed copy, so there is nothing to compare or rank"
                )
            return records
    except UNREADABLE as error:
        raise UsageError(f"Cannot read {path} as result records: {error}") from error


def _lines(file: IO[str]) -> Iterator[str]:
    try:
        while line := file.readline(_LONGEST_LINE):
            if len(line) == _LONGEST_LINE:
                raise ValueError(f"a line has {_LONGEST_LINE:,} characters or more, which no record has")
            yield line
    except EOFError as error:  # jsonlines would take it for the end of the file
        raise ValueError("it is cut short, as after a failed copy. Copy it again") from error


def result_files(folder: str | Path) -> list[Path]:
    """The `*.jsonl` and `*.jsonl.gz` files under a folder, each once, or one such file."""
    path = Path(folder).expanduser()
    try:
        files = list(_walk(path, set())) if path.is_dir() else [path] * path.is_file()
    except OSError as error:
        raise UsageError(f"Cannot read all of {folder}: {error}") from error
    if not files:
        raise UsageError(f"There are no result files (*.jsonl or *.jsonl.gz) in {folder}.")
    return files


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    seen.add(folder.resolve())
    for path in sorted(folder.iterdir()):
        if path.is_symlink() and not path.exists():
            if not path.name.startswith("."):  # an editor's lock
                raise UsageError(f"{path} is a broken link, so results may be missing. Mend or remove it.")
        elif path.name.startswith(_BY_PRODUCTS) or path.resolve() in seen:
            continue
        elif path.is_dir():
            yield from _walk(path, seen)
        elif path.name.lower().endswith(_SUFFIXES):
            seen.add(path.resolve())
            yield path


def read_folder(folder: str | Path) -> list[Record]:
    return [record for file in result_files(folder) for record in read_file(file)]
