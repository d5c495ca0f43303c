"""Result records: their key, and reading them from result folders. docs/results.md gives the format."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

import jsonlines

from align_eval.core import UsageError

SCHEMA = 1
Record: TypeAlias = dict[str, Any]

KEY_FIELDS = ("protocol", "task", "model", "reference", "metric", "params", "condition", "layer")
_VALUE_FIELDS = ("value", "ci_low", "ci_high", "chance", "details", "n", "main", "status")


def key(record: Record, fields: tuple[str, ...] = KEY_FIELDS) -> str:
    """What makes a record unique, or the part of it that `fields` names."""
    return json.dumps([record.get(field) for field in fields], sort_keys=True)


def read_file(path: Path) -> Iterator[Record]:
    try:
        with jsonlines.open(path) as reader:
            for record in reader.iter(type=dict, skip_empty=True):
                if record.get("schema") != SCHEMA:
                    raise UsageError(f"its schema is {record.get('schema')}, and this version reads {SCHEMA}")
                if lacking := [field for field in (*KEY_FIELDS, *_VALUE_FIELDS) if field not in record]:
                    raise UsageError(f"a line has no {', '.join(lacking)}")
                yield record
    except (ValueError, OSError) as error:
        raise UsageError(f"Cannot read {path} as result records: {error}") from error


def read_folder(folder: str | Path) -> list[Record]:
    """Every record in the `*.jsonl` files under a folder, or in one such file."""
    path = Path(folder)
    files = [path] if path.is_file() else sorted(path.rglob("*.jsonl"))
    if not files:
        raise UsageError(f"There are no result files (*.jsonl) in {folder}.")
    return [record for file in files for record in read_file(file)]
