"""One side of a comparison: its records, and which of them the gate starts from."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from os import PathLike, fspath
from typing import TypeAlias, cast

from align_eval._records import Record, between_models, checked, footing, key, read_folder, result_files
from align_eval._records.identity import differ, model_marks, reference_marks
from align_eval._records.samples import read_with_samples
from align_eval.core import UsageError

Source: TypeAlias = str | PathLike[str] | Iterable[Record]

JOB = ("protocol", "task", "model")
SETTING = ("metric", "params", "condition")


class Run:
    def __init__(self, name: str, records: Sequence[Record]) -> None:
        self.name, self.records = name, records
        self.jobs: dict[str, list[Record]] = defaultdict(list)
        for record in records:
            self.jobs[key(record, JOB)].append(record)
        self.mains = self._once(
            record for record in records if record["main"] and record["status"] != "error"
        )
        self._require_one_set_of_weights()

    def _require_one_set_of_weights(self) -> None:
        """Scores that are left over from earlier weights would pass for the model's own."""
        firsts: dict[str, Record] = {}
        for record in self.records:
            if record["status"] != "error" and model_marks(record):
                first = firsts.setdefault(record["model"], record)
                if differ(model_marks(first), model_marks(record)):
                    raise UsageError(
                        f"{self.name} mixes several runs: {record['model']} had other weights or settings on "
                        f"{first['task']} than on {record['task']}. Give each run an empty folder."
                    )

    def _once(self, records: Iterable[Record]) -> list[Record]:
        """Those with a value. A copy of a file counts once, but two runs of one score leave no way to choose."""
        found: dict[object, Record] = {}
        for record in records:
            place = score_key(record), key(record, ("protocol", "reference")), footing(record)
            first = found.setdefault((*place, record["provenance"].get("reference")), record)
            if first["value"] != record["value"]:
                raise UsageError(
                    f"{self.name} holds the {record['metric']} of {record['model']} on {record['task']} twice, "
                    "so it mixes several runs. Give each run an empty folder."
                )
        return [record for record in found.values() if record["status"] == "ok"]

    def with_it(self, score: Record) -> list[Record]:
        """The records of the same model, task and data, against any reference."""
        on, marks = footing(score).of_any_metric(), model_marks(score)
        return [
            record
            for record in self.jobs[key(score, JOB)]
            if not differ(model_marks(record), marks) and footing(record).of_any_metric() == on
        ]

    def siblings(self, score: Record) -> list[Record]:
        """The other layers and metrics against the same reference."""
        name, marks = score["reference"], reference_marks(score)
        return [
            each
            for each in self.with_it(score)
            if (each["reference"], reference_marks(each)) == (name, marks)
        ]

    def parts(self, score: Record) -> list[Record]:
        """The record of each reference behind a two-model score."""
        names, place = score["details"].get("references", [score["reference"]]), (*SETTING, "layer")
        found = {
            record["reference"]: record
            for record in self.jobs[key(score, JOB)]
            if record["reference"] in names and record["status"] == "ok"
            if key(record, place) == key(score, place) and footing(record) == footing(score)
        }
        return list(found.values())

    def without_main(self) -> list[list[Record]]:
        """The jobs to which `--metrics` or `--layers` left no main score."""
        with_main = {key(score, JOB) for score in self.mains}
        return [records for job, records in self.jobs.items() if job not in with_main and records]

    def stand_ins(self) -> list[Record]:
        """What is gated in such a job: each score's mean over the references, at its best layer if that is known."""
        found = []
        for job in self.without_main():
            scores = [record for record in job if record["status"] == "ok" and is_gated(record)]
            scores = [record for record in scores if "references" in record["details"]] or scores
            swept = any(record["layer"] == "peak" for record in scores)
            found += [record for record in scores if not swept or record["layer"] in ("static", "peak")]
        return self._once(found)

    def tests(self, marks: set[str], task: str) -> bool:
        return any(each["task"] == task and marks & model_marks(each) for each in self.records)


def is_gated(record: Record) -> bool:
    return record["better"] is not None and not record["details"].get("flag")


def place_of(record: Record) -> int | str:
    """The layer, in terms that hold between models of different depth."""
    if record.get("depth") == 1:
        return "last"
    return "penultimate" if between_models(record) and record.get("depth") is None else record["layer"]


def score_key(record: Record) -> str:
    return key(record, ("task", "model", *SETTING)) + str(record.get("stands_for") or place_of(record))


def runs(old: Source, new: Source, *, with_samples: bool) -> tuple[Run, Run]:
    before, now = _read("OLD", old, with_samples), _read("NEW", new, with_samples)
    return Run("OLD", _renamed(before, now)), Run("NEW", now)


def _read(name: str, source: Source, with_samples: bool) -> list[Record]:
    if not isinstance(source, str | PathLike):
        try:
            records = [checked(record) for record in source]
        except UsageError as error:
            raise UsageError(f"Cannot read {name} as result records: {error}") from error
    elif with_samples:
        records = [record for file in result_files(fspath(source)) for record in read_with_samples(file)]
    else:
        records = read_folder(fspath(source))
    if not records:
        raise UsageError(f"There is nothing to compare: {name} has no records.")
    return records


def _renamed(old: Sequence[Record], new: Sequence[Record]) -> list[Record]:
    """The old records under the new run's names: of its only model, and of tasks whose file has moved."""
    old_models, new_models = ({record["model"] for record in side} for side in (old, new))
    model = {"model": new_models.pop()} if len(old_models) == len(new_models) == 1 else {}
    before, now = (
        {each["task"]: each["provenance"].get("data_hash") for each in side} for side in (old, new)
    )
    unclaimed = {data: task for task, data in now.items() if data and task not in before}
    moved = {task: unclaimed.pop(data or "", task) for task, data in before.items() if task not in now}
    return [cast(Record, {**each, **model, "task": moved.get(each["task"], each["task"])}) for each in old]
