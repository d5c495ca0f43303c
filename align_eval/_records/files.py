"""Reads records from result folders."""

from collections.abc import Iterator
from pathlib import Path

import jsonlines

from align_eval._records.record import Record, checked
from align_eval.core import UsageError


def read_file(path: Path) -> Iterator[Record]:
    try:
        with jsonlines.open(path) as reader:
            yield from map(checked, reader.iter(type=dict, skip_empty=True))
    except (ValueError, OSError) as error:
        raise UsageError(f"Cannot read {path} as result records: {error}") from error


def result_files(folder: str | Path) -> list[Path]:
    """The `*.jsonl` files under a folder, or one such file."""
    path = Path(folder)
    if not (files := [path] if path.is_file() else sorted(path.rglob("*.jsonl"))):
        raise UsageError(f"There are no result files (*.jsonl) in {folder}.")
    return files


def read_folder(folder: str | Path) -> list[Record]:
    return [record for file in result_files(folder) for record in read_file(file)]
