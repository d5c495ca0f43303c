"""Minimal pairs that keep most words and change the meaning (Wu & Khosla, section 5.3)."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from statistics import fmean

from align_eval.core import Request
from align_eval.tasks._english.words import detokenise, is_negation, word_overlap, words
from align_eval.tasks._families import pairs, pairs_task
from align_eval.tasks._kinds.sentences import Sentences
from align_eval.tasks._sampling import shuffled
from align_eval.tasks._sentences.published import SentencePair, hans, rocstories, role, sick

_SIZE = 750

# Marks whose spacing or pairing the tokeniser lost, and characters that were damaged before publication.
_BEYOND_REPAIR = re.compile(r"``|''|[“”‘’#\ufffd]| (--?|:|'|, \.)(?!\S)")


def _hierarchy(request: Request) -> Sentences:
    # The source has fewer than 750 distinct pairs, so all are used and the seed only orders them.
    distinct = {(row.first, row.second): row for row in role()}
    return _sentences([_written(row) for row in shuffled(distinct.values(), request.options["seed"])])


def _event_roles(request: Request) -> Sentences:
    swaps = _take(_written(row) for row in hans() if row.label == "ln_subject/object_swap")
    return _sentences(shuffled(swaps, f"{request.options['seed']}:mixed"))


def _logical_scope(request: Request) -> Sentences:
    contradictions = (row for row in sick() if row.label == "CONTRADICTION")
    chosen = _take(map(_written, _draw(contradictions, request.options["seed"])))
    if request.options["affirmative_first"]:
        chosen = [
            row._replace(first=row.second, second=row.first)
            if any(map(is_negation, words(row.first)))
            else row
            for row in chosen
        ]
    return _sentences(chosen)


def _discourse(request: Request) -> Sentences:
    stories = map(_written, _draw(rocstories(), request.options["seed"]))
    swapped = (
        row._replace(first=f"{row.first} {row.second}", second=f"{row.second} {row.first}") for row in stories
    )
    return _sentences(_take(swapped))


def _draw(rows: Iterable[SentencePair], seed: int) -> list[SentencePair]:
    sound = (row for row in rows if not _BEYOND_REPAIR.search(f"{row.first} {row.second}"))
    return shuffled(sound, seed)


def _written(row: SentencePair) -> SentencePair:
    return row._replace(first=detokenise(row.first), second=detokenise(row.second))


def _bag(text: str) -> tuple[str, ...]:
    return tuple(sorted(words(text.lower())))


def _take(rows: Iterable[SentencePair]) -> list[SentencePair]:
    return list(islice(_unrepeated(rows), _SIZE))


def _unrepeated(rows: Iterable[SentencePair]) -> Iterator[SentencePair]:
    """The pairs whose sides differ, and in which neither side has the very words of an earlier sentence.

    A repeat would be its own nearest neighbour, and would leak across the folds of a fitted map.
    """
    seen: set[tuple[str, ...]] = set()
    for row in rows:
        bags = {_bag(row.first), _bag(row.second)}
        if seen.isdisjoint(bags) and words(row.first.lower()) != words(row.second.lower()):
            seen |= bags
            yield row


def _sentences(rows: Sequence[SentencePair]) -> Sentences:
    return pairs(
        [row.first for row in rows],
        [row.second for row in rows],
        origins=[row.origin for row in rows],
        columns={"source": [row.file for row in rows]},
        notes={"word_overlap": round(fmean(word_overlap(row.first, row.second) for row in rows), 4)},
    )


_task = partial(pairs_task, group="counterfactual", options={"seed": 0})

TASKS = (
    _task(
        name="cf_hierarchy",
        description="744 pairs that reverse the roles in an embedded clause (ROLE-1500)",
        load=_hierarchy,
        citation="Shivagunde, Lialin & Rumshisky (2023), EMNLP.",
        licence="Not stated",
    ),
    _task(
        name="cf_event_roles",
        description="300 pairs in which subject and object change places (HANS templates)",
        load=_event_roles,
        version=2,
        citation="HANS templates: McCoy, Pavlick & Linzen (2019), as filled by Zhou & Tan (2021).",
        licence="Not stated",
    ),
    _task(
        name="cf_logical_scope",
        description="750 sentences and their contradictions (SICK)",
        load=_logical_scope,
        options={"seed": 0, "affirmative_first": False},
        citation="Marelli et al. (2014), LREC.",
        licence="CC BY-NC-SA 3.0",
    ),
    _task(
        name="cf_discourse",
        description="750 two-sentence passages in true and reversed order (DiscoEval, ROCStories)",
        load=_discourse,
        citation="DiscoEval: Chen, Chu & Gimpel (2019), EMNLP. "
        "ROCStories: Mostafazadeh et al. (2016), NAACL.",
        licence="Not stated in the copy that is downloaded",
    ),
)
