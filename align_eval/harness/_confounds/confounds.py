"""Records of polysemy, tokens per item and vocabulary overlap, for the tasks and models of a plan."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from align_eval._results import Record, writing
from align_eval._storage import digest
from align_eval.core import Options, Readout, Score, Tokenizing, UsageError
from align_eval.harness._confounds import lexical
from align_eval.harness._confounds.wordnet import sense_counts
from align_eval.harness._plan.models import PlannedModel
from align_eval.harness._plan.plan import Plan
from align_eval.harness._plan.tasks import PlannedTask
from align_eval.harness._score.estimates import Estimate
from align_eval.harness._score.recorder import PendingRecord, Recorder


@dataclass(frozen=True)
class _Words:
    """The distinct words of one task or of several, under the name that their records carry."""

    name: str
    words: Sequence[str]
    tasks: Sequence[PlannedTask]


def confounds(
    plan: Plan, wordnet: Path | None, arguments: Sequence[str] | None = None
) -> list[dict[str, Any]]:
    """Write and return the records. A model or task that fails to open has none, and keeps its `failure`."""
    folder = Path(plan.options.output_path or "results")
    writing.require_writable(folder)
    plan.open(with_references=False)
    study = _Study(plan, Recorder(plan, arguments))
    records = [*(study.polysemy(wordnet) if wordnet else ()), *study.tokens(), *study.overlaps()]
    for _, of_one_file in itertools.groupby(records, lambda record: (record["model"], record["task"])):
        writing.write(folder, [Record.read(draft) for draft in of_one_file])
    return records


def _word_lists(tasks: Sequence[PlannedTask]) -> list[_Words]:
    """Each task's words, then those of all the tasks together, which is what the paper describes."""
    lists = []
    for planned in tasks:
        if planned.data and (words := planned.data.vocabulary()):
            lists.append(_Words(planned.name, words, [planned]))
        elif planned.data:
            raise UsageError(f"Confounds are measured on single words, and {planned.name} holds sentences.")
    if len(lists) > 1:
        name = "+".join(sorted(each.name for each in lists))
        words = sorted({word for each in lists for word in each.words})
        lists.append(_Words(name, words, [each.tasks[0] for each in lists]))
    return lists


class _Study:
    def __init__(self, plan: Plan, recorder: Recorder) -> None:
        self._plan, self._recorder = plan, recorder
        self._lists = _word_lists(plan.tasks)

    def polysemy(self, wordnet: Path) -> Iterator[dict[str, Any]]:
        senses = sense_counts((word for each in self._lists for word in each.words), wordnet)
        scores = [lexical.polysemy({word: senses[word] for word in each.words}) for each in self._lists]
        if any(score.value is None for score in scores[:-1]):  # the last is of all the tasks together
            scores[-1] = Score(None, reason="WordNet does not cover every one of these tasks.")
        for each, score in zip(self._lists, scores, strict=True):
            record = self._record("polysemy", score, each, self._plan.models[0])
            record["model"] = "wordnet"  # The count is the same for every model.
            record["provenance"]["model"] = {"spec": "wordnet", "options": {}, "fingerprint": ""}
            yield record

    def tokens(self) -> Iterator[dict[str, Any]]:
        for subject, each in itertools.product(self._plan.working, self._lists):
            readout = Readout.static(each.tasks[0].protocol)
            score = Score(None, reason="The backend has no tokenizer.")
            if isinstance(model := subject.opened, Tokenizing):
                score = lexical.tokens_per_item(model.tokenize([readout.stimulus(w) for w in each.words]))
            yield self._record("tokens_per_item", score, each, subject)

    def overlaps(self) -> Iterator[dict[str, Any]]:
        vocabularies = {
            subject: lexical.cleaned(subject.opened.vocabulary())
            for subject in self._plan.working
            if hasattr(subject.opened, "vocabulary")
        }
        for one, other in itertools.permutations(vocabularies, 2):
            score = lexical.overlap(vocabularies[one], vocabularies[other])
            yield self._record("vocabulary_overlap", score, _Words("vocabulary", [], []), one, other)

    def _record(
        self, metric: str, score: Score, about: _Words, subject: PlannedModel, *references: PlannedModel
    ) -> dict[str, Any]:
        planned = replace(about.tasks[0] if about.tasks else self._plan.tasks[0], name=about.name)
        details = {**score.details, "tasks": sorted(task.name for task in about.tasks)}
        estimate = Estimate(**vars(replace(score, details=details)), metric=metric)
        provenance = {**self._recorder.provenance(planned, subject), **_origin(about), "resamples": 0}
        pending = PendingRecord(estimate, "static", from_vectors=False, references=references)
        return self._recorder.fields(planned, subject, pending, provenance)


def _origin(about: _Words) -> Options:
    """The provenance of words from several tasks, or none. One task's stays, as it is beside its scores."""
    if len(about.tasks) == 1:
        return {}
    credits = {
        name: " ".join(dict.fromkeys(getattr(planned.task, name) for planned in about.tasks)).strip()
        for name in ("citation", "licence", "authorship")
    }
    no_task: Options = {"task_version": 1, "task_group": None, "task_options": {}}
    return {"data_hash": digest(about.words), **credits, **no_task}
