"""Per-item results. In a record they are its `samples`; in a folder they stand apart, under `samples/`."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from align_eval._records.files import UNREADABLE, opened, read_file, strict_json, write_text
from align_eval._records.record import KEY_FIELDS, SCHEMA, Record, key
from align_eval.core import UsageError


def read_with_samples(file: Path) -> list[Record]:
    """A result file's records, each with the per-item results that were written beside it."""
    samples = defaultdict(list)
    for path in _existing(file)[-1:]:
        try:
            with opened(path) as text:
                for entry in json.load(text):
                    own = {
                        name: value for name, value in entry.items() if name not in ("schema", *KEY_FIELDS)
                    }
                    samples[key(entry)].append(own)
        except (*UNREADABLE, TypeError, AttributeError) as error:
            raise UsageError(f"Cannot read {path} as per-item results: {error}") from error
    return [
        {**record, "samples": samples[key(record)]} if key(record) in samples else record
        for record in read_file(file)
    ]


def write(file: Path, records: Sequence[Record]) -> None:
    """Make the per-item results beside a result file those of these records, and no others."""
    lines = [
        strict_json({"schema": SCHEMA, **{field: record.get(field) for field in KEY_FIELDS}, **sample})
        for record in records
        for sample in record.get("samples", ())
    ]
    for path in _existing(file) or _places(file)[-1:]:
        if lines:
            write_text(path, "[\n" + ",\n".join(lines) + "\n]\n")
        else:
            path.unlink(missing_ok=True)


def _places(file: Path) -> list[Path]:
    stem = file.name.rpartition(".jsonl")[0]
    return [file.parent / "samples" / f"{stem}{suffix}" for suffix in (".json.gz", ".json")]


def _existing(file: Path) -> list[Path]:
    return [path for path in _places(file) if path.exists()]
