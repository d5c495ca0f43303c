"""One index over records, under the gate, the board, the terminal and `correlate`.

A *run* is all that one model got on one task under one comparison key: every metric, layer and reference.
"""

import logging
import math
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from align_eval._results.files import read_file, result_files
from align_eval._results.fingerprints import differ
from align_eval._results.grouping import grouped
from align_eval._results.record import PANEL, Record, SuiteEntry, key_of
from align_eval._results.suites import MainScore, SuiteScore

log = logging.getLogger("align_eval")


class ResultSet:
    def __init__(self, records: Iterable[Record]) -> None:
        self.records = list(records)

    @staticmethod
    def merged(folders: Sequence[str | Path]) -> "ResultSet":
        """The records of some folders. Copies of a score count once, and any that disagree are all flagged."""
        files = [file for folder in folders for file in result_files(folder)]
        origins = {record: str(file.parent) for file in files for record in read_file(file)}
        merged, disputes = [], []
        for _, copies in sorted(grouped(origins, identity).items()):
            distinct = _distinct(copies) if len(copies) > 1 else copies
            if len(distinct) > 1:
                distinct = [record.changed(disputed_in=origins[record]) for record in distinct]
                disputes.append(distinct)
            merged += distinct
        _warn_of(disputes)
        return ResultSet(merged)

    def __iter__(self) -> Iterator[Record]:
        return iter(self.records)

    def __len__(self) -> int:
        return len(self.records)

    def where(self, condition: Callable[[Record], object]) -> "ResultSet":
        return ResultSet(filter(condition, self.records))

    # The records that belong with one record.

    @cached_property
    def _runs(self) -> dict[Hashable, list[Record]]:
        return grouped(self.records, _run_key)

    def run_of(self, record: Record) -> list[Record]:
        """The records of the same weights on the same task and data, against any reference."""
        own = record.model_fingerprints
        return [other for other in self._runs[_run_key(record)] if not differ(other.model_fingerprints, own)]

    def siblings(self, record: Record) -> list[Record]:
        """The other layers and metrics of the record's run, against the same reference."""
        name, own = record.reference, record.reference_fingerprints
        return [
            other
            for other in self.run_of(record)
            if other.reference == name and other.reference_fingerprints == own
        ]

    def curve(self, record: Record) -> list[Record]:
        """The record's score at each hidden state where it has a value, against the same reference."""
        # Where two rows share a layer, the one that is matched by depth says so in its params.
        wanted = record.metric, {"match": "depth"} | record.params, record.condition, record.comparison
        return [
            other
            for other in self.siblings(record)
            if (other.metric, {"match": "depth"} | other.params, other.condition, other.comparison) == wanted
            and other.depth is not None
            and other.value is not None
        ]

    def last_layer(self, record: Record) -> int | None:
        """The index of the model's last hidden state, if the record's run has a sweep that tells."""
        return next(
            (round(int(other.layer) / other.depth) for other in self.run_of(record) if other.depth), None
        )

    def parts(self, record: Record) -> list[Record]:
        """The score against each reference behind a mean. A score against one reference is its own part."""
        names, place = (
            record.details.references or [record.reference],
            (record.score, record.layer, record.comparison),
        )
        return [
            other
            for other in self.run_of(record)
            if other.reference in names
            and other.value is not None
            and (other.score, other.layer, other.comparison) == place
        ]

    def paired_parts(self, record: Record) -> list[Record]:
        """The parts of a panel's mean, if all are here and come from the same halves as the mean."""

        def halves(each: Record) -> tuple[int | None, int]:
            return each.provenance.seed, len(each.details.halves)

        parts = [part for part in self.parts(record) if halves(part) == halves(record)]
        return parts if sorted(part.reference for part in parts) == sorted(record.details.references) else []

    def by_layer(self, record: Record) -> dict[int | str, Record]:
        """A score against data at each layer, the static one included, whether or not it has a value there."""
        # Where a whole metric is undefined, its one record has no params.
        undefined = record.metric, "{}", record.condition
        return {
            other.layer: other
            for other in self.siblings(record)
            if other.layer not in ("peak", "mean")
            and not other.between_models
            and other.comparison == record.comparison
            and (other.score == record.score or (other.value is None and other.score == undefined))
        }

    # Suites.

    def suite_score(self, suite: SuiteEntry, mains: Iterable[Record]) -> SuiteScore:
        """The score that these main scores of one model make."""
        scores = [MainScore(main, self.paired_parts(main), self.by_layer(main)) for main in mains]
        return SuiteScore.of(suite, scores)

    def suite_scores(self, tasks: Collection[str] | None = None) -> list[SuiteScore]:
        """Each model's score on each suite that it has whole. With `tasks`, the suites are cut down to those."""
        scores = []
        for mains in grouped(self.where(lambda r: r.is_headline), lambda r: (r.model, r.protocol)).values():
            suites = {suite.definition: suite for record in mains for suite in record.provenance.suites}
            for whole in suites.values():
                suite = whole if tasks is None else whole.only(tasks)
                if counted := list(filter(suite.counts, mains)):
                    scores.append(self.suite_score(suite, counted))
        return [score for score in scores if not score.lacking]

    # The records that stand for a model on a task.

    def at_main_layers(self) -> "ResultSet":
        """Against data, the scores at `peak` and `static`. Between models, those at the penultimate layer."""
        kept = [r for r in self if not r.between_models and (r.layer in ("peak", "static") or r.is_headline)]
        for run in self._runs_between_models():
            # `--metrics` can leave a run without the main score that would name the layer.
            layers = (
                {record.layer for record in run if record.is_headline}
                or {int(record.layer) - 1 for record in run if record.layer_role == "last"}
                or {record.layer for record in run if record.layer_role == "penultimate"}
            )
            kept += [record for record in run if record.layer in layers and "match" not in record.params]
        return ResultSet(kept)

    def without_panel_parts(self) -> "ResultSet":
        """Where there is a mean over references, it stands for them."""
        kept = [record for record in self if not record.between_models]
        for run in self._runs_between_models():
            has_mean = any(record.reference == PANEL for record in run)
            alone = {record.reference for record in run if record.is_headline}
            kept += [record for record in run if not has_mean or record.reference in (PANEL, *alone)]
        return ResultSet(kept)

    def _runs_between_models(self) -> Iterable[list[Record]]:
        return grouped((record for record in self if record.between_models), _run_key).values()

    def under(self, protocol: str) -> "ResultSet":
        """The scores of a protocol. Between models it only chooses settings, so others with those settings join."""
        settings = {r.comparison.settings for r in self if r.between_models and r.protocol == protocol}
        return self.where(
            lambda r: r.protocol == protocol or (r.between_models and r.comparison.settings in settings)
        )

    def comparable(self) -> "ResultSet":
        """The values under one comparison key for each task and protocol, or between models, task and settings."""

        def rivalry(alike: Sequence[Record]) -> tuple[str, str]:
            first = alike[0]
            return first.task, first.comparison.settings if first.between_models else first.protocol

        scored = (record for record in self if record.value is not None)
        by_key = grouped(scored, lambda record: (record.task, record.comparison.of_any_metric()))
        kept = []
        for rivals in grouped(by_key.values(), rivalry).values():
            chosen = max(rivals, key=precedence)
            current = {record.metric for record in chosen if not record.comparison.superseded}
            kept += [r for r in chosen if not (r.comparison.superseded and r.metric in current)]
        return ResultSet(kept)


def precedence(alike: Sequence[Record]) -> tuple[bool, bool, int, bool, int]:
    """Which comparison key stands for a task: full size, default options, the newest, and then the most models."""
    key = alike[0].comparison
    default_options = any(not record.provenance.task_options for record in alike)
    current = any(not record.comparison.superseded for record in alike)
    return not key.limit, default_options, key.version, current, len({record.model for record in alike})


def identity(record: Record) -> str:
    """What is equal for two copies of one score. The comparison key says whether the protocol counts."""
    place = ("task", "model", "reference", "metric", "params", "condition", "layer")
    fields = {name: getattr(record, name) for name in place}
    return key_of(fields) + repr((*record.comparison, record.provenance.reference))


def same_value(one: Record, other: Record) -> bool:
    """Whether two records agree, up to the rounding in which two machines differ."""
    if one.value is None or other.value is None:
        return one.value is other.value
    return math.isclose(one.value, other.value, rel_tol=1e-6, abs_tol=1e-6)


def _run_key(record: Record) -> Hashable:
    return record.task, record.model, record.comparison.of_any_metric()


def _distinct(copies: Sequence[Record]) -> list[Record]:
    """One record for each value. Of equal copies the one that says most is kept, whatever the folders' order."""

    def brevity(record: Record) -> tuple[bool, int, int, int, str]:
        provenance = record.provenance
        keys = len(provenance.model_fields_set)
        return (
            not record.main,
            -(provenance.resamples or 0),
            len(provenance.task_options),
            -keys,
            repr(record.to_dict()),
        )

    distinct: list[Record] = []
    for record in sorted([copy for copy in copies if copy.status != "error"] or copies, key=brevity):
        if not any(same_value(record, other) for other in distinct):
            distinct.append(record)
    return distinct


def _warn_of(disputes: Sequence[Sequence[Record]]) -> None:
    for (model, task), scores in grouped(disputes, lambda copies: (copies[0].model, copies[0].task)).items():
        example = min(scores, key=lambda copies: not copies[0].main)
        values = " and ".join(f"{record.value} in {record.disputed_in}" for record in example)
        log.warning(
            "The folders disagree on %d scores of %s on %s, which are not ranked or drawn: %s is %s.",
            *(len(scores), model, task, example[0].metric, values),
        )
