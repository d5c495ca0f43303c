"""Result files and folders, as users and their tools leave them: nested, linked or compressed.

Per-item results are a record's `samples`. In a folder they have files of their own, under `samples/`.
"""

import gzip
import json
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import jsonlines

from align_eval._results.record import KEY_FIELDS, SCHEMA, Record, key_of
from align_eval._storage import replacing
from align_eval.core import UsageError

_UNREADABLE = (ValueError, OSError, EOFError, zlib.error)
_SUFFIXES = (".jsonl", ".jsonl.gz")
# What macOS and Jupyter put beside a file: its attributes, and an earlier copy.
_BY_PRODUCTS = ("._", ".ipynb_checkpoints")
_LONGEST_LINE = 2**24
"""In characters. A record has a few thousand."""


def _opened(path: Path) -> IO[str]:
    return (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding="utf-8-sig")


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_bytes(gzip.compress(text.encode(), mtime=0) if path.suffix == ".gz" else text.encode())


def as_lines(records: Sequence[Record]) -> str:
    """The text of a result file, which is without the per-item results."""
    lines = (record.to_dict() for record in records)
    return "".join(
        _strict_json({name: line[name] for name in line if name != "samples"}) + "\n" for line in lines
    )


def _strict_json(value: Mapping[str, Any]) -> str:
    return json.dumps(value, allow_nan=False, separators=(",", ":"))


def read_file(path: Path) -> list[Record]:
    try:
        with _opened(path) as file:
            records = Record.read_all(jsonlines.Reader(_lines(file)).iter(type=dict, skip_empty=True))
        if not records:
            raise ValueError("it is empty, as after a failed copy, so there is nothing to compare or rank")
    except _UNREADABLE as error:
        raise UsageError(f"Cannot read {path} as result records: {error}") from error
    return records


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
        files = list(_walk(path, set())) if path.is_dir() else [path] if path.is_file() else []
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


def read_with_samples(file: Path) -> list[Record]:
    """A result file's records, each with the per-item results that were written beside it."""
    samples = defaultdict(list)
    for path in _sample_files(file)[-1:]:
        try:
            with _opened(path) as text:
                for entry in json.load(text):
                    own = {name: entry[name] for name in entry if name not in ("schema", *KEY_FIELDS)}
                    samples[key_of(entry)].append(own)
        except (*_UNREADABLE, TypeError, AttributeError) as error:
            raise UsageError(f"Cannot read {path} as per-item results: {error}") from error
    return [
        record.changed(samples=samples[record.key]) if record.key in samples else record
        for record in read_file(file)
    ]


def write_samples(file: Path, records: Sequence[Record]) -> None:
    """Make the per-item results beside a result file those of these records, and no others."""
    lines = [
        _strict_json({"schema": SCHEMA, **{field: getattr(record, field) for field in KEY_FIELDS}, **sample})
        for record in records
        for sample in record.samples
    ]
    for path in _sample_files(file) or [_sample_file(file, ".json")]:
        if lines:
            write_text(path, "[\n" + ",\n".join(lines) + "\n]\n")
        else:
            path.unlink(missing_ok=True)


def _sample_file(file: Path, suffix: str) -> Path:
    return file.parent / "samples" / (file.name.rpartition(".jsonl")[0] + suffix)


def _sample_files(file: Path) -> list[Path]:
    return [path for suffix in (".json.gz", ".json") if (path := _sample_file(file, suffix)).exists()]
