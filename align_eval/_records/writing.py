"""Writes records into a result folder: one file for each model, task and protocol."""

import gzip
import json
import logging
import os
import re
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

from align_eval._records.files import read_file
from align_eval._records.record import Record, key
from align_eval._storage import cache_dir, digest, replacing
from align_eval.core import UsageError

log = logging.getLogger("align_eval")

_FILE_FIELDS = ("model", "task", "protocol")
_SCORE_FIELDS = ("reference", "metric", "params", "condition", "layer")


def require_writable(folder: Path) -> None:
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise UsageError(f"Cannot write to {folder}: {existing} is not a folder that you may write to.")


def write(folder: Path, records: Sequence[Record]) -> None:
    """Merge the records of one model and task into their file. Per-item results go to `samples/`."""
    parts = [records[0][field] for field in _FILE_FIELDS]
    # Slugs can collide, and names that differ in case share a file on some systems. The digest cannot.
    stem = "__".join(
        [*(re.sub(r"[^A-Za-z0-9_]+", "-", part)[-60:].strip("-") for part in parts), digest(parts)[:8]]
    )
    path, samples_path = folder / f"{stem}.jsonl", folder / "samples" / f"{stem}.json"
    samples = [
        {field: record[field] for field in (*_FILE_FIELDS, *_SCORE_FIELDS)} | sample
        for record in records
        for sample in record.get("samples", ())
    ]
    scores = [{field: value for field, value in record.items() if field != "samples"} for record in records]
    (locks := cache_dir() / "locks").mkdir(parents=True, exist_ok=True)
    with FileLock(locks / digest(str(path.resolve()))[:2]):
        found = [each for each in (folder / f"{stem}.jsonl.gz", path) if each.exists()]
        merged = _merged([record for each in found for record in read_file(each)], scores)
        content = "".join(f"{_strict(record)}\n" for record in merged).encode()
        for each in found or [path]:
            with replacing(each) as partial:
                partial.write_bytes(gzip.compress(content, mtime=0) if each.suffix == ".gz" else content)
        if samples:
            with replacing(samples_path) as partial:
                lines = ",\n".join(_strict({"schema": 1} | sample) for sample in samples)
                partial.write_text(f"[\n{lines}\n]\n", encoding="utf-8")


def _strict(record: Record) -> str:
    return json.dumps(record, allow_nan=False, separators=(",", ":"))


def _merged(earlier: Sequence[Record], new: Sequence[Record]) -> list[Record]:
    # An earlier failure has no true layer or reference to be replaced by, so it goes when its metric reruns.
    rerun = {record["metric"] for record in new}
    lines = {key(old): old for old in earlier if old["status"] != "error" or old["metric"] not in rerun}
    other_data = False
    for record in new:
        old = lines.get(key(record))
        if old and record["status"] == "error" and _may_be_the_same_run(old, record):
            continue
        other_data |= bool(old and old["provenance"]["data_hash"] != record["provenance"]["data_hash"])
        lines[key(record)] = record
    if other_data:
        log.warning("Replaced scores of %s on %s that came from other data.", new[0]["model"], new[0]["task"])
    return list(lines.values())


def _may_be_the_same_run(score: Record, failure: Record) -> bool:
    """False if the failure shows that the weights or the data have changed, so the score is stale."""
    before, now = (
        (record["provenance"]["model"]["fingerprint"], record["provenance"]["data_hash"])
        for record in (score, failure)
    )
    return all(not current or current == earlier for earlier, current in zip(before, now, strict=True))
