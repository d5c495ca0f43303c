"""One side of a comparison: its records, and which of them the gate starts from."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from os import PathLike, fspath
from typing import Any, TypeAlias

from align_eval._results import Record, ResultSet, differ, grouped, read_file, result_files
from align_eval._results.files import read_with_samples
from align_eval._results.fingerprints import Fingerprints
from align_eval._results.record import Score, SuiteEntry
from align_eval.core import UsageError

FolderOrRecords: TypeAlias = str | PathLike[str] | Iterable[Mapping[str, Any]]


class GatedResults(ResultSet):
    """The results of OLD or of NEW. They must be of one run, with one value for each score."""

    def __init__(self, name: str, records: Sequence[Record]) -> None:
        super().__init__(records)
        self.name, self.jobs = name, grouped(records, lambda record: record.job)
        self.mains = self._once(record for record in records if record.main and record.status != "error")

    def _once(self, records: Iterable[Record]) -> list[Record]:
        """The scores that have a value. A copy of a file counts once, but two values leave no way to choose."""
        kept: dict[Hashable, Record] = {}
        weights: dict[Hashable, Fingerprints] = {}
        for record in records:
            score, own = gated_as(record), record.model_fingerprints
            place = score, record.protocol, record.reference, record.comparison, record.provenance.reference
            if kept.setdefault(place, record).value != record.value or differ(
                weights.setdefault(score, own), own
            ):
                raise UsageError(
                    f"{self.name} holds the {record.metric} of {record.model} on {record.task} twice, "
                    "so it mixes several runs. Give each run an empty folder."
                )
        return [record for record in kept.values() if record.status == "ok"]

    def without_main(self) -> list[list[Record]]:
        """The jobs to which `--metrics` or `--layers` left no main score."""
        with_main = {main.job for main in self.mains}
        return [records for job, records in self.jobs.items() if job not in with_main]

    def stand_ins(self) -> list[Record]:
        """What is gated in such a job: each score's mean over the references, at its best layer if that is known."""
        gated = []
        for job in self.without_main():
            scores = [record for record in job if can_be_gated(record)]
            scores = [record for record in scores if record.details.references] or scores
            swept = any(record.layer == "peak" for record in scores)
            gated += [record for record in scores if not swept or record.layer in ("static", "peak")]
        return self._once(gated)

    def suites(self) -> list[SuiteEntry]:
        """Those that the run has every task of, the broadest first."""
        tasks = {record.task for record in self}
        named = {suite.definition: suite for record in self.mains for suite in record.provenance.suites}
        whole = (suite for suite in named.values() if suite.tasks.keys() <= tasks)
        return sorted(whole, key=lambda suite: (-len(suite.tasks), suite.name))

    def find_tasks(self, names: Iterable[str]) -> set[str]:
        """The run's tasks that these names of tasks, suites and groups stand for."""
        members: dict[str, set[str]] = defaultdict(set)
        for record in self:
            for name in filter(None, (record.task, record.provenance.task_group)):
                members[name].add(record.task)
            for suite in record.provenance.suites:
                members[suite.name].update(suite.tasks)
        found = set()
        for name in names:
            if name not in members:
                raise UsageError.unknown(f"task of {self.name}", name, members)
            if lacking := sorted(members[name] - {record.task for record in self}):
                raise UsageError(
                    f"{self.name} lacks {', '.join(lacking)} of the suite {name}. Name its other tasks."
                )
            found |= members[name]
        return found

    def only(self, tasks: Collection[str]) -> "GatedResults":
        return GatedResults(self.name, [record for record in self if record.task in tasks])

    def tests(self, weights: Fingerprints, task: str) -> bool:
        """Whether a model with these weights is under test on the task."""
        return any(record.task == task and weights & record.model_fingerprints for record in self)


class Layers:
    """Every layer and metric that was scored along with some records, such as the parts of a panel's mean.

    For a score and a layer it gives one record for each of those records.
    """

    def __init__(self, results: ResultSet, records: Sequence[Record]) -> None:
        first, *others = ({(r.score, r.layer): r for r in results.siblings(record)} for record in records)
        self._rows = {
            place: [record, *(other[place] for other in others)]
            for place, record in first.items()
            if all(place in other for other in others)
        }
        self._own, self._last = records[0].layer, results.last_layer(records[0])

    def scores(self, metrics: Sequence[str]) -> list[Score]:
        return list(dict.fromkeys(rows[0].score for rows in self._rows.values() if rows[0].metric in metrics))

    def of(self, score: Score) -> list[int | str]:
        return [layer for other, layer in self._rows if other == score and layer not in ("peak", "mean")]

    def at(self, score: Score, wanted: int | str | None) -> list[Record]:
        """`None` is the records' own layer, and a negative number counts from the last."""
        layer = self._own if wanted is None else -1 if wanted == "last" else wanted
        if isinstance(layer, int) and layer < 0 and self._last is not None:
            layer += self._last + 1
        # Where a whole metric is undefined, its one record has no params.
        metric, _, condition = score
        undefined = [r for r in self._rows.get(((metric, "{}", condition), layer), [])[:1] if r.value is None]
        return self._rows.get((score, layer)) or undefined


def can_be_gated(record: Record) -> bool:
    return record.status == "ok" and record.better is not None and not record.flag


def gated_as(record: Record) -> Hashable:
    """What is equal for one score in two runs, even if the models differ in depth."""
    return record.task, record.model, record.score, record.stands_for or record.layer_role


def read_both(
    old: FolderOrRecords, new: FolderOrRecords, *, with_samples: bool
) -> tuple[GatedResults, GatedResults]:
    before, now = _read("OLD", old, with_samples), _read("NEW", new, with_samples)
    return GatedResults("OLD", _renamed(before, now)), GatedResults("NEW", now)


def _read(name: str, given: FolderOrRecords, with_samples: bool) -> list[Record]:
    if isinstance(given, str | PathLike):
        read = read_with_samples if with_samples else read_file
        by_folder = grouped(result_files(fspath(given)), lambda file: file.parent).values()
        folders = [[record for file in files for record in read(file)] for files in by_folder]
        for records in folders:
            _require_one_set_of_weights(name, records)
        return [record for records in folders for record in records]
    try:
        records = Record.read_all(given)
    except UsageError as error:
        raise UsageError(f"Cannot read {name} as result records: {error}") from error
    if not records:
        raise UsageError(f"There is nothing to compare: {name} has no records.")
    return records


def _require_one_set_of_weights(name: str, records: Sequence[Record]) -> None:
    """In a folder that was run into again, scores that are left from earlier weights would pass for the model's."""
    scored = (record for record in records if record.status != "error" and record.model_fingerprints)
    for first, *others in grouped(scored, lambda record: record.model).values():
        for other in others:
            if differ(first.model_fingerprints, other.model_fingerprints):
                raise UsageError(
                    f"{name} mixes several runs: {first.model} had other weights or settings on "
                    f"{first.task} than on {other.task}. Give each run an empty folder."
                )


def _renamed(old: Sequence[Record], new: Sequence[Record]) -> list[Record]:
    """The old records under the new run's names: of its only model, and of tasks whose file has moved."""
    old_models, new_models = ({record.model for record in side} for side in (old, new))
    model = {"model": new_models.pop()} if len(old_models) == len(new_models) == 1 else {}
    before, now = ({record.task: record.provenance.data_hash for record in side} for side in (old, new))
    unclaimed = {data: task for task, data in now.items() if data and task not in before}
    moved = {task: unclaimed.pop(data or "", task) for task, data in before.items() if task not in now}
    return [record.changed(**model, task=moved.get(record.task, record.task)) for record in old]
