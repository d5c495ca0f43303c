"""The order in which a file's rows were read, where they are the words or sentences of passages."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from align_eval.core import Array, UsageError
from align_eval.tasks._kinds.passages import rows_by_passage
from align_eval.tasks._user.grid import excerpt, fold, listed

_POSITION = re.compile(r"zone|(word|token)?[ _.]?(position|pos|index|idx|id|no|nr|num|number|order)")
_NAME_POSITION = "Name the column that orders a passage's rows with --task-arg position_column=NAME"
_NAME_PARTICIPANT = "If a column names the participants, set --task-arg participant_column=NAME"
_PHRASE = 8
"""A text rarely has so many words in a row twice."""


def is_named_like_a_position(name: str) -> bool:
    return bool(_POSITION.fullmatch(fold(name)))


def positions_by_row(
    texts: Sequence[str],
    passages: Sequence[str],
    participants: Sequence[str],
    numberings: Mapping[str, Array],
    path: str,
) -> Array:
    """Each row's place in its passage, if the file is in reading order. `numberings` are columns that may deny it."""
    people = participants or [""] * len(texts)
    for own in rows_by_passage(people):
        changes = sum(passages[a] != passages[b] for a, b in pairwise(own))
        if changes >= len({passages[row] for row in own}):
            raise UsageError(
                f"{path}: the rows of a passage are not together, so they may not be in reading order. "
                f"{_NAME_POSITION}, or sort the rows.{'' if participants else f' {_NAME_PARTICIPANT}.'}"
            )
    positions = np.zeros(len(texts))
    for rows in rows_by_passage(list(zip(people, passages, strict=True))):
        positions[rows] = range(len(rows))
        words, where = [fold(texts[row]) for row in rows], f"{path}, passage {excerpt(passages[rows[0]])}"
        for name, numbers in numberings.items():
            counts_the_rows = (np.diff(np.sort(numbers[rows])) == 1).all()
            if counts_the_rows and (np.diff(numbers[rows]) < 0).any():
                raise UsageError(
                    f"{where}: the rows are not in the order of {excerpt(name)}. {_NAME_POSITION}."
                )
        if len(set(words)) >= 2 * _PHRASE and words == sorted(words) and not _are_numbered(words):
            raise UsageError(f"{where}: the rows are in alphabetical order. {_NAME_POSITION}.")
        if not participants and _repeats_itself(words):
            raise UsageError(f"{where}: the text repeats itself. {_NAME_PARTICIPANT}.")
    return positions


def _are_numbered(words: Sequence[str]) -> bool:
    return len({re.sub(r"\d+", "", word) for word in words}) == 1


def _repeats_itself(words: Sequence[str]) -> bool:
    """Whether the whole text stands there several times, or each of its words does."""
    circle = [*words, *words[:_PHRASE]]
    phrases = [tuple(circle[at : at + _PHRASE]) for at in range(len(words))]
    doubled = sum(words[at] == words[at - 1] for at in range(1, len(words)))
    return len(phrases) >= 2 * _PHRASE and (
        len(set(phrases)) <= 0.6 * len(phrases) or doubled >= len(words) / 2
    )


def require_one_text(
    texts: Sequence[str], places: Array, people: Sequence[str], origins: Sequence[str], path: str
) -> None:
    """Refuse rows at one place of a passage that differ in their text, or that no participant tells apart."""
    first = np.unique(places, return_index=True)[1][places].tolist()
    if rows := [row for row, other in enumerate(first) if texts[row] != texts[other]]:
        raise UsageError(
            f"{path}, {origins[rows[0]]}: {excerpt(texts[rows[0]])} has the same place in its passage as "
            f"{excerpt(texts[first[rows[0]]])} in {origins[first[rows[0]]]}. {_NAME_POSITION}; it must count "
            "through the whole passage."
        )
    if not people and (rows := [row for row, other in enumerate(first) if row != other]):
        places_named = listed([origins[row] for row in rows[:5]], 5, len(rows))
        raise UsageError(f"{path}, {places_named}: an earlier row has this position. {_NAME_PARTICIPANT}.")


def require_no_gaps(passages: Sequence[str], positions: Array, origins: Sequence[str], path: str) -> None:
    """Refuse positions that count the words, and skip some. The rows are in reading order."""
    within = np.flatnonzero(np.array(passages[1:]) == np.array(passages[:-1])) + 1
    steps = positions[within] - positions[within - 1]
    if 2 * np.count_nonzero(steps == 1) > len(steps) and len(rows := within[steps > 1]):
        raise UsageError(
            f"{path}, {listed([origins[row] for row in rows[:5].tolist()], 5, len(rows))}: the position before "
            "is missing, so the context would lack a word. Keep a row for every word, with an empty response if "
            "it has none."
        )


def require_no_running_text(words: Sequence[str], path: str) -> None:
    """Refuse to show the words of a text one by one in a template. Punctuation and frequent words betray it."""
    counts = Counter(map(fold, words))
    usual = np.median(list(counts.values()))
    frequent = [word for word, count in counts.most_common(3) if count >= 5 * usual and len(word) <= 4]
    punctuated = [word for word in counts if re.search(r"\w\w[.,;!?]$", word)]
    if len(frequent) == 3 or len(punctuated) >= max(5, len(counts) / 20):
        signs = listed([*map(excerpt, frequent if len(frequent) == 3 else punctuated)][:3], 3)
        raise UsageError(
            f"{path}: the rows look like the words of a running text ({signs}). Name each row's text in a column "
            "passage, or with --task-arg passage_column=NAME (in an .npz, the array passages), so that a word is "
            "read in its context. To show each word alone, set show=words."
        )
