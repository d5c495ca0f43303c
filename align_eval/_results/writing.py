"""Writes records into a result folder. No earlier score leaves it until its successor is written.

A model, task and protocol have one file. A run that measured something else under the same keys gets the next.
"""

import itertools
import logging
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from filelock import FileLock

from align_eval._results.files import as_lines, read_with_samples, write_samples, write_text
from align_eval._results.fingerprints import differ, fingerprints
from align_eval._results.record import PANEL, Record
from align_eval._results.result_set import ResultSet, same_value
from align_eval._storage import cache_dir, digest, needing_room
from align_eval.core import UsageError

log = logging.getLogger("align_eval")

_OUR_FILES = re.compile(r"(.+__[0-9a-f]{8}(?:__\d+)?)\.jsonl(?:\.gz)?")


def require_writable(folder: Path) -> None:
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise UsageError(f"Cannot write to {folder}: {existing} is not a folder that you may write to.")


def require_readable(folder: Path, models: Sequence[str]) -> None:
    """Refuse now the files that a run of these models could not add to later."""
    try:
        for model in models:
            _stored(folder, model)
    except UsageError as error:
        raise UsageError(f"{error}. Remove that file, or choose another --output-path.") from error


def write(folder: Path, records: Sequence[Record]) -> None:
    """Merge the records of one model and task into their file, and set aside those that they replace."""
    protocol, task, model = records[0].job
    stem = file_stem(model, task, protocol)
    with _lock(folder):
        files = _files(folder, stem)
        kept = {file: _set_aside(file, records) for file in files}
        clashes = {file: _clash(kept[file], records) for file in files}
        if not (home := next((file for file in files if not clashes[file]), None)):
            stems = itertools.chain([stem], (f"{stem}__{n}" for n in itertools.count(2)))
            taken = {file.stem for file in files}
            home = _File(folder, next(name for name in stems if name not in taken))
            if files:
                log.warning(
                    "Kept an earlier run of %s on %s beside this one: %s.", model, task, clashes[files[0]]
                )
        home.write(_merged(kept.pop(home, []), records))
        for file, rest in kept.items():
            if len(rest) < len(file.records):
                file.write(rest)


def set_aside_steps(folder: Path, run: str, first: int) -> None:
    """Archive a training run's records from this step on, so that a curve never joins two attempts."""
    steps: set[int] = set()
    with _lock(folder):
        stems = {match[1] for path in folder.glob("*step-*") if (match := _OUR_FILES.fullmatch(path.name))}
        for file in (_File(folder, stem) for stem in sorted(stems)):
            if later := [old for old in file.records if old.run == run and (old.step or 0) >= first]:
                steps |= {old.step or 0 for old in later}
                archive = file.archive(later)
                file.write([old for old in file.records if old not in later])
    if steps:
        log.warning(
            "Steps %d to %d of %s were those of an earlier attempt. They are now in %s.",
            *(min(steps), max(steps), run, archive),
        )


def warn_of_other_weights(folder: Path, records: Sequence[Record]) -> None:
    """Say on which other tasks the folder has scores that other weights got under these models' names."""
    weights = {record.model: record.model_fingerprints for record in records if record.status != "error"}
    for model, own in weights.items():
        if tasks := {old.task for old in _stored(folder, model) if differ(old.model_fingerprints, own)}:
            log.warning(
                "%s also holds scores that %s got with other weights or settings, on %s. "
                "Run those tasks again, or the gate will refuse the folder.",
                *(folder, model, ", ".join(sorted(tasks))),
            )


def file_stem(*parts: str) -> str:
    # Slugs can collide, and names that differ in case share a file on some systems. The digest cannot.
    return "__".join([*map(_slug, parts), digest(list(parts))[:8]])


class _File:
    """A result file, plain or compressed or both, with its per-item results."""

    def __init__(self, folder: Path, stem: str) -> None:
        self.stem, self._plain = stem, folder / f"{stem}.jsonl"
        self._forms = [path for path in (folder / f"{stem}.jsonl.gz", self._plain) if path.exists()]
        by_key = {record.key: record for path in self._forms for record in read_with_samples(path)}
        self.records = list(by_key.values())

    def write(self, records: Sequence[Record]) -> None:
        for path in self._forms or [self._plain]:
            if records:
                write_text(path, as_lines(records))
            else:
                path.unlink()
        write_samples(self._plain, records)

    def archive(self, records: Sequence[Record]) -> Path:
        """Copy records to a folder that neither the gate nor the board reads, and return that folder."""
        path = self._plain.parent / "replaced" / f"{self.stem}.old"
        write_text(path, (path.read_text("utf-8") if path.exists() else "") + as_lines(records))
        return path.parent


def _slug(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]+", "-", name)[-60:].strip("-")


def _files(folder: Path, start: str) -> list[_File]:
    names = [path.name for path in folder.glob(f"{start}*") if not path.name.startswith(".")]
    stems = {match[1] for match in map(_OUR_FILES.fullmatch, names) if match}
    return [_File(folder, stem) for stem in sorted(stems) if f"{stem}__".startswith(f"{start}__")]


def _stored(folder: Path, model: str) -> ResultSet:
    return ResultSet(
        old for file in _files(folder, _slug(model)) for old in file.records if old.model == model
    )


def _lock(folder: Path) -> FileLock:
    with needing_room(locks := cache_dir() / "locks"):
        locks.mkdir(parents=True, exist_ok=True)
    return FileLock(locks / digest(str(folder.resolve()))[:2])


def _set_aside(file: _File, new: Sequence[Record]) -> list[Record]:
    """Archive the records that the new ones outdate, and return the rest. A run that failed outdates none."""
    # An earlier failure has no true layer or reference to be replaced by, so it goes when its metric reruns.
    rerun = {record.metric for record in new}
    kept = [old for old in file.records if old.status != "error" or old.metric not in rerun]
    failures = [record for record in new if record.status == "error"]
    if len(failures) == len(new) or any(record.is_headline for record in failures):
        return kept
    for why, is_stale in _ways_to_be_outdated(kept, new):
        stale, kept = list(filter(is_stale, kept)), list(itertools.filterfalse(is_stale, kept))
        if scores := [old for old in stale if old.status != "error"]:
            log.warning(
                "Replaced the scores of %s on %s: %s. They are now in %s.",
                *(new[0].model, new[0].task, why, file.archive(scores)),
            )
    return kept


def _ways_to_be_outdated(
    earlier: Sequence[Record], new: Sequence[Record]
) -> Iterator[tuple[str, Callable[[Record], bool]]]:
    now = new[0]
    references = {
        record.reference: record.reference_fingerprints for record in new if record.reference != PANEL
    }
    changed = {
        old.reference
        for old in earlier
        if differ(old.reference_fingerprints, references.get(old.reference, fingerprints()))
    }
    scored = {record.metric for record in new if record.status != "error"}

    def edited(old: Record) -> bool:
        was, has = old.provenance, now.provenance
        alike = (was.task_options, was.task_version, was.limit) == (
            has.task_options,
            has.task_version,
            has.limit,
        )
        return alike and differ(fingerprints(was.data_hash), fingerprints(has.data_hash))

    def redefined(old: Record) -> bool:
        return old.metric in scored and old.comparison != old.comparison.of_any_metric() == now.comparison

    yield (
        "its weights or their settings have changed",
        lambda old: differ(old.model_fingerprints, now.model_fingerprints),
    )
    yield (
        "a reference has changed",
        lambda old: not changed.isdisjoint([old.reference, *old.details.references]),
    )
    yield "they came from other data", edited
    yield "the metric's definition has changed", redefined


def _clash(earlier: Sequence[Record], new: Sequence[Record]) -> str:
    """Why these records cannot share a file, or nothing if they can."""
    scores = {old.key: old for old in earlier if old.status != "error"}
    if not scores:
        return ""
    first, now = next(iter(scores.values())), new[0]
    failed = any(record.status == "error" for record in new)
    if failed and first.model_fingerprints and first.model_fingerprints.isdisjoint(now.model_fingerprints):
        return "this run failed, and did not have the same weights and settings"
    difference = next(first.comparison.of_any_metric().differences(now.comparison), None)
    if difference and now.provenance.data_hash:
        return f"{difference.what} was {difference.mine}, and is {difference.theirs}"
    for record in new:
        old = scores.get(record.key)
        if old and old.between_models and record.status != "error" and _has_other_references(old, record):
            return "it had other references"
    return ""


def _has_other_references(old: Record, new: Record) -> bool:
    """A reference's row is the main one if it stands alone, and a part of the main one in a panel."""
    same_role = old.main == new.main and sorted(old.details.references) == sorted(new.details.references)
    return not same_role or differ(old.reference_fingerprints, new.reference_fingerprints)


def _merged(earlier: Sequence[Record], new: Sequence[Record]) -> list[Record]:
    by_key = {old.key: old for old in earlier}
    changes: dict[str, None] = {}
    for record in new:
        old = by_key.get(record.key)
        if old and record.status == "error":  # It has the same weights and data, so the score still holds.
            continue
        keeps_samples = old and old.samples and not record.samples and same_value(old, record)
        by_key[record.key] = record.changed(samples=old.samples) if old and keeps_samples else record
        if old and old.main and old.status == "ok":
            changes |= dict.fromkeys(_what_changed(old, record))
    if changes:
        log.warning("Replaced the scores of %s on %s: %s.", new[0].model, new[0].task, "; ".join(changes))
    return list(by_key.values())


def _what_changed(old: Record, new: Record) -> Iterator[str]:
    if old.provenance.seed != new.provenance.seed:
        yield f"--seed was {old.provenance.seed}"
    if old.provenance.resamples != new.provenance.resamples:
        yield f"--resamples was {old.provenance.resamples}"
    if not same_value(old, new):
        yield f"{old.metric} was {old.value:.4f}"
