"""Measures what could confound a concept score: polysemy, tokens per item and vocabulary overlap.

These are the analyses of Shani et al., appendices I and J. They describe words and tokenizers, and run no model.
"""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean, median
from typing import Any

from align_eval._results import Record, writing
from align_eval._storage import digest
from align_eval.core import Options, Readout, Score, Tokenizing, Tokens, UsageError
from align_eval.harness._plan.models import PlannedModel
from align_eval.harness._plan.plan import Plan
from align_eval.harness._plan.tasks import PlannedTask
from align_eval.harness._score.estimates import Estimate
from align_eval.harness._score.recorder import PendingRecord, Recorder

# Where a token stands in a word: WordPiece's ##, byte-level BPE's space and newline, SentencePiece's block
# characters, and CLIP's end of word.
_MARKERS = re.compile(r"^##|[ĠġĊ\u2580-\u259f]|</w>$")
# How each part of speech gets from an inflected ending to the base form's, as in WordNet's morphy.
_ENDINGS = {
    "noun": ("s>", "ses>s", "xes>x", "zes>z", "ches>ch", "shes>sh", "men>man", "ies>y"),
    "verb": ("s>", "ies>y", "es>e", "es>", "ed>e", "ed>", "ing>e", "ing>"),
    "adj": ("er>", "est>", "er>e", "est>e"),
    "adv": (),
}


@dataclass(frozen=True)
class _WordList:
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
    measurer = _Measurer(plan, Recorder(plan, arguments))
    records = [*(measurer.polysemy(wordnet) if wordnet else ()), *measurer.tokens(), *measurer.overlaps()]
    for _, of_one_file in itertools.groupby(records, lambda record: (record["model"], record["task"])):
        writing.write(folder, [Record.read(draft) for draft in of_one_file])
    return records


def _word_lists(tasks: Sequence[PlannedTask]) -> list[_WordList]:
    """List each task's words, and then those of all the tasks together, which is what the paper describes."""
    lists = []
    for planned in tasks:
        if planned.data and (words := planned.data.vocabulary()):
            lists.append(_WordList(planned.name, words, [planned]))
        elif planned.data:
            raise UsageError(f"Confounds are measured on single words, and {planned.name} holds sentences.")
    if len(lists) > 1:
        name = "+".join(sorted(word_list.name for word_list in lists))
        words = sorted({word for word_list in lists for word in word_list.words})
        lists.append(_WordList(name, words, [word_list.tasks[0] for word_list in lists]))
    return lists


class _Measurer:
    def __init__(self, plan: Plan, recorder: Recorder) -> None:
        self._plan, self._recorder = plan, recorder
        self._word_lists = _word_lists(plan.tasks)

    def polysemy(self, wordnet: Path) -> Iterator[dict[str, Any]]:
        senses = sense_counts((word for word_list in self._word_lists for word in word_list.words), wordnet)
        scores = [
            polysemy({word: senses[word] for word in word_list.words}) for word_list in self._word_lists
        ]
        if any(score.value is None for score in scores[:-1]):  # The last is of all the tasks together.
            scores[-1] = Score(None, reason="WordNet does not cover every one of these tasks.")
        for word_list, score in zip(self._word_lists, scores, strict=True):
            record = self._record("polysemy", score, word_list, self._plan.models[0])
            record["model"] = "wordnet"  # The count is the same for every model.
            record["provenance"]["model"] = {"spec": "wordnet", "options": {}, "fingerprint": ""}
            yield record

    def tokens(self) -> Iterator[dict[str, Any]]:
        for model, word_list in itertools.product(self._plan.working, self._word_lists):
            readout = Readout.static(word_list.tasks[0].protocol)
            score = Score(None, reason="The backend has no tokenizer.")
            if isinstance(opened := model.opened, Tokenizing):
                score = tokens_per_item(opened.tokenize([readout.stimulus(w) for w in word_list.words]))
            yield self._record("tokens_per_item", score, word_list, model)

    def overlaps(self) -> Iterator[dict[str, Any]]:
        vocabularies = {
            model: without_markers(model.opened.vocabulary())
            for model in self._plan.working
            if hasattr(model.opened, "vocabulary")
        }
        for one, other in itertools.permutations(vocabularies, 2):
            score = overlap(vocabularies[one], vocabularies[other])
            yield self._record("vocabulary_overlap", score, _WordList("vocabulary", [], []), one, other)

    def _record(
        self, metric: str, score: Score, word_list: _WordList, model: PlannedModel, *references: PlannedModel
    ) -> dict[str, Any]:
        planned = replace(word_list.tasks[0] if word_list.tasks else self._plan.tasks[0], name=word_list.name)
        details = {**score.details, "tasks": sorted(task.name for task in word_list.tasks)}
        estimate = Estimate(**vars(replace(score, details=details)), metric=metric)
        provenance = {
            **self._recorder.provenance(planned, model),
            **_joint_provenance(word_list),
            "resamples": 0,
        }
        pending = PendingRecord(estimate, "static", from_vectors=False, references=references)
        return self._recorder.fields(planned, model, pending, provenance)


def _joint_provenance(word_list: _WordList) -> Options:
    """The provenance to set for words from several tasks or from none. A single task's words keep that task's."""
    if len(word_list.tasks) == 1:
        return {}
    credits = {
        name: " ".join(dict.fromkeys(getattr(planned.task, name) for planned in word_list.tasks)).strip()
        for name in ("citation", "licence", "authorship")
    }
    no_task: Options = {"task_version": 1, "task_group": None, "task_options": {}}
    return {"data_hash": digest(word_list.words), **credits, **no_task}


def tokens_per_item(tokenized: Sequence[Tokens]) -> Score:
    counts = [len(tokens.pooled) for tokens in tokenized if tokens.pooled]
    if not counts:
        return Score(None, reason="The model has tokens for none of the items.")
    return _mean_count(
        counts, len(tokenized), {"with_unknown": sum(bool(tokens.unknown) for tokens in tokenized)}
    )


def polysemy(senses: Mapping[str, int]) -> Score:
    """The mean number of senses of the words that WordNet has."""
    in_wordnet = Counter({word: count for word, count in senses.items() if count})
    if 2 * len(in_wordnet) < len(senses):  # The few words that it has of another language are lookalikes.
        return Score(
            None, reason=f"WordNet, which is English, has only {len(in_wordnet)} of {len(senses)} items."
        )
    details = {
        "not_in_wordnet": len(senses) - len(in_wordnet),
        "most_senses": dict(in_wordnet.most_common(5)),
        # The paper's 3.47 comes out when phrases are not found, and what is not found counts as 0.
        "paper_mean": fmean(0 if " " in word else count for word, count in senses.items()),
    }
    return _mean_count(in_wordnet.values(), len(senses), details)


def without_markers(vocabulary: Iterable[str]) -> set[str]:
    """Strip the tokens' position markers, so that `Ġhouse`, `▁house` and `##house` are one."""
    return {_MARKERS.sub("", token) for token in vocabulary} - {""}


def overlap(vocabulary: set[str], reference: set[str]) -> Score:
    """The Jaccard similarity of two vocabularies."""
    shared, union = len(vocabulary & reference), len(vocabulary | reference)
    sizes = {"shared": shared, "size": len(vocabulary), "reference_size": len(reference)}
    return Score(shared / union, n=union, details=sizes)


def _mean_count(counts: Collection[int], asked: int, details: Options) -> Score:
    histogram = {str(count): items for count, items in sorted(Counter(counts).items())}
    details = {"median": median(counts), "histogram": histogram, **details}
    return Score(fmean(counts), n=len(counts), coverage=len(counts) / asked, details=details)


def sense_counts(words: Iterable[str], folder: Path) -> dict[str, int]:
    """How many distinct synsets hold each word or one of its base forms, in any part of speech."""
    counts = dict.fromkeys(words, 0)
    for part, endings in _ENDINGS.items():
        # A line of an index has the number of synsets in its third field, and ends with their offsets.
        index = _read_wordnet(folder / f"index.{part}")
        irregular = _read_wordnet(folder / f"{part}.exc")
        for word in counts:
            form = word.lower().replace(" ", "_")
            bases = irregular.get(form) or _regular_bases(form, endings)
            entries = [index[lemma] for lemma in (form, *bases) if lemma in index]
            counts[word] += len({offset for entry in entries for offset in entry[-int(entry[1]) :]})
    return counts


def _regular_bases(form: str, endings: Iterable[str]) -> list[str]:
    rules = (rule.split(">") for rule in endings)
    return [form.removesuffix(old) + new for old, new in rules if form.endswith(old)]


def _read_wordnet(path: Path) -> dict[str, list[str]]:
    """Map the first field of each line to the other fields. The indented lines hold the licence, and are skipped."""
    try:
        lines = path.read_text(encoding="utf-8").splitlines()
    except (OSError, ValueError) as error:
        raise UsageError(
            f"Cannot read {path}. WordNet's folder holds index.noun and noun.exc: install Debian's "
            "wordnet-base and pass --wordnet /usr/share/wordnet, or unpack the database files from "
            "https://wordnet.princeton.edu and pass their dict folder."
        ) from error
    return {lemma: rest for lemma, *rest in (line.split() for line in lines if line[:1].strip())}
