"""Writes records into a result folder. No earlier score leaves it until its successor is written.

A model, task and protocol have one file. A run that measured something else under the same keys gets the next.
"""

import itertools
import logging
import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from filelock import FileLock

from align_eval._records import samples
from align_eval._records.comparable import differences, footing
from align_eval._records.files import strict_json, write_text
from align_eval._records.identity import differ, model_marks, reference_marks
from align_eval._records.record import Record, between_models, key
from align_eval._storage import cache_dir, digest, needing_room
from align_eval.core import UsageError

log = logging.getLogger("align_eval")

_OURS = re.compile(r"(.+__[0-9a-f]{8}(?:__\d+)?)\.jsonl(?:\.gz)?")


def require_writable(folder: Path) -> None:
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise UsageError(f"Cannot write to {folder}: {existing} is not a folder that you may write to.")


def require_readable(folder: Path, models: Sequence[str]) -> None:
    """Refuse now the files that a run of these models could not add to later."""
    try:
        for model in models:
            for file in _files(folder, _slug(model)):
                file.read()
    except UsageError as error:
        raise UsageError(f"{error}. Remove that file, or choose another --output-path.") from error


def write(folder: Path, records: Sequence[Record]) -> None:
    """Merge the records of one model and task into their file, and set aside those that they replace."""
    model, task = records[0]["model"], records[0]["task"]
    stem = file_stem(model, task, records[0]["protocol"])
    with _lock(folder):
        files = _files(folder, stem)
        kept = {file: _set_aside(file, records) for file in files}
        clashes = {file: _clash(kept[file], records) for file in files}
        if not (home := next((file for file in files if not clashes[file]), None)):
            stems = itertools.chain([stem], (f"{stem}__{n}" for n in itertools.count(2)))
            home = _File(folder, next(each for each in stems if all(each != file.stem for file in files)))
            for why in list(clashes.values())[:1]:
                log.warning("Kept an earlier run of %s on %s beside this one: %s.", model, task, why)
        home.write(_merged(kept.pop(home, []), records))
        for file, rest in kept.items():
            if len(rest) < len(file.read()):
                file.write(rest)


def warn_of_other_weights(folder: Path, records: Sequence[Record]) -> None:
    """Say on which other tasks the folder has scores that other weights got under these models' names."""
    marks = {record["model"]: model_marks(record) for record in records if record["status"] != "error"}
    for model, own in marks.items():
        earlier = [old for file in _files(folder, _slug(model)) for old in file.read()]
        if tasks := {
            old["task"] for old in earlier if old["model"] == model and differ(model_marks(old), own)
        }:
            log.warning(
                "%s also holds scores that %s got with other weights or settings, on %s. "
                "Run those tasks again, or the gate will refuse the folder.",
                *(folder, model, ", ".join(sorted(tasks))),
            )


class _File:
    """A result file, plain or compressed or both, with its per-item results."""

    def __init__(self, folder: Path, stem: str) -> None:
        self.stem, self._plain = stem, folder / f"{stem}.jsonl"
        self._forms = [path for path in (folder / f"{stem}.jsonl.gz", self._plain) if path.exists()]
        self._records: list[Record] | None = None

    def read(self) -> list[Record]:
        if self._records is None:
            found = {key(each): each for path in self._forms for each in samples.read_with_samples(path)}
            self._records = list(found.values())
        return self._records

    def write(self, records: Sequence[Record]) -> None:
        for path in self._forms or [self._plain]:
            if records:
                write_text(path, _lines(records))
            else:
                path.unlink()
        samples.write(self._plain, records)
        self._records = list(records)

    def archive(self, records: Sequence[Record]) -> Path:
        """Copy records to a folder that neither the gate nor the board reads, and return that folder."""
        path = self._plain.parent / "replaced" / f"{self.stem}.old"
        write_text(path, (path.read_text("utf-8") if path.exists() else "") + _lines(records))
        return path.parent


def file_stem(*parts: str) -> str:
    # Slugs can collide, and names that differ in case share a file on some systems. The digest cannot.
    return "__".join([*map(_slug, parts), digest(list(parts))[:8]])


def _slug(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]+", "-", name)[-60:].strip("-")


def _files(folder: Path, start: str) -> list[_File]:
    names = [path.name for path in folder.glob(f"{start}*")]
    stems = {found[1] for name in names if (found := _OURS.fullmatch(name)) and not name.startswith(".")}
    return [_File(folder, stem) for stem in sorted(stems) if f"{stem}__".startswith(f"{start}__")]


def _lock(folder: Path) -> FileLock:
    with needing_room(locks := cache_dir() / "locks"):
        locks.mkdir(parents=True, exist_ok=True)
    return FileLock(locks / digest(str(folder.resolve()))[:2])


def _lines(records: Sequence[Record]) -> str:
    scores = ({field: value for field, value in record.items() if field != "samples"} for record in records)
    return "".join(f"{strict_json(score)}\n" for score in scores)


def _set_aside(file: _File, new: Sequence[Record]) -> list[Record]:
    """Archive the records that the new ones outdate, and return the rest. A run that failed outdates none."""
    # An earlier failure has no true layer or reference to be replaced by, so it goes when its metric reruns.
    rerun = {record["metric"] for record in new}
    kept = [old for old in file.read() if old["status"] != "error" or old["metric"] not in rerun]
    failures = [record for record in new if record["status"] == "error"]
    if len(failures) == len(new) or any("stands_for" in record for record in failures):
        return kept
    for why, is_stale in _outdated(kept, new).items():
        stale, kept = list(filter(is_stale, kept)), list(itertools.filterfalse(is_stale, kept))
        if scores := [old for old in stale if old["status"] != "error"]:
            log.warning(
                "Replaced the scores of %s on %s: %s. They are now in %s.",
                *(new[0]["model"], new[0]["task"], why, file.archive(scores)),
            )
    return kept


def _outdated(earlier: Sequence[Record], new: Sequence[Record]) -> Mapping[str, Callable[[Record], bool]]:
    """The ways in which an earlier record can be of something that no longer is."""
    now = new[0]
    references = {record["reference"]: reference_marks(record) for record in new}
    changed = {
        old["reference"]
        for old in earlier
        if differ(reference_marks(old), references.get(old["reference"], set()))
        and old["reference"] != "panel"
    }

    def edited(old: Record) -> bool:
        was, has = old["provenance"], now["provenance"]
        alike = all(was.get(each) == has.get(each) for each in ("task_options", "task_version", "limit"))
        return alike and differ({was.get("data_hash") or ""} - {""}, {has.get("data_hash") or ""} - {""})

    def redefined(old: Record) -> bool:
        rerun = any(record["metric"] == old["metric"] and record["status"] != "error" for record in new)
        return rerun and bool(footing(old).superseded) and footing(old).of_any_metric() == footing(now)

    return {
        "its weights or their settings have changed": lambda old: differ(model_marks(old), model_marks(now)),
        "a reference has changed": lambda old: not changed.isdisjoint([old["reference"], *_mean_of(old)]),
        "they came from other data": edited,
        "the metric's definition has changed": redefined,
    }


def _mean_of(record: Record) -> list[str]:
    return sorted(record["details"].get("references", []))


def _clash(earlier: Sequence[Record], new: Sequence[Record]) -> str:
    """Why these records cannot share a file, if they cannot."""
    scores = {key(old): old for old in earlier if old["status"] != "error"}
    first, now = next(iter(scores.values()), None), new[0]
    failed = any(record["status"] == "error" for record in new)
    if failed and first and model_marks(first) and model_marks(first).isdisjoint(model_marks(now)):
        return "this run failed, and did not have the same weights and settings"
    if first and now["provenance"].get("data_hash") and footing(first).of_any_metric() != footing(now):
        what, was, has = next(differences(first, now))
        return f"{what} was {was}, and is {has}"
    for record in new:
        old = scores.get(key(record)) if record["status"] != "error" else None
        if (
            old
            and between_models(old)
            and (_role(old) != _role(record) or differ(reference_marks(old), reference_marks(record)))
        ):
            return "it had other references"
    return ""


def _role(record: Record) -> tuple[list[str], bool]:
    """A reference's row is the main one if it stands alone, and a part of the main one in a panel."""
    return _mean_of(record), record["main"]


def _merged(earlier: Sequence[Record], new: Sequence[Record]) -> list[Record]:
    lines = {key(old): old for old in earlier}
    overwritten: dict[str, None] = {}
    for record in new:
        old = lines.get(key(record))
        if old and record["status"] == "error":  # of the same weights and data, so the score still holds
            continue
        lines[key(record)] = record
        if old and _same_value(old, record) and "samples" in old:
            lines[key(record)] = {"samples": old["samples"], **record}
        if old and old["main"] and old["status"] == "ok":
            overwritten |= dict.fromkeys(_what_changed(old, record))
    if overwritten:
        log.warning(
            "Replaced the scores of %s on %s: %s.", new[0]["model"], new[0]["task"], "; ".join(overwritten)
        )
    return list(lines.values())


def _same_value(old: Record, new: Record) -> bool:
    if old["value"] is None or new["value"] is None:
        return old["value"] is new["value"]
    return math.isclose(old["value"], new["value"], abs_tol=1e-6)


def _what_changed(old: Record, new: Record) -> list[str]:
    was, has = old["provenance"], new["provenance"]
    how = [
        f"--{each} was {was.get(each)}" for each in ("seed", "resamples") if was.get(each) != has.get(each)
    ]
    return how + [f"{old['metric']} was {old['value']:.4f}"] * (not _same_value(old, new))
