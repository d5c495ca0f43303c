"""The tasks that take a lab's own ratings of pairs, dissimilarity matrix, or odd-one-out trials."""

import logging
import math
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from statistics import fmean
from typing import Any, get_args

from align_eval.core import DEFAULT_PROTOCOL, Request, Stimulus, UsageError
from align_eval.tasks._families import similarity_task, triplets_task
from align_eval.tasks._kinds.comparisons import Resample
from align_eval.tasks._kinds.items import spelled
from align_eval.tasks._kinds.ratings import Ratings
from align_eval.tasks._kinds.triplets import Trials
from align_eval.tasks._user.grid import excerpt, fold, usual_spellings
from align_eval.tasks._user.header import NoHeader
from align_eval.tasks._user.matrix import NoMatrix, SquareMatrix
from align_eval.tasks._user.table import Table
from align_eval.tasks._user.words_or_texts import WORDING_OPTIONS, chosen, stimulus, wording_of
from align_eval.tasks._wording import AS_TEXTS, Wording, spans_of

_PAIR = [f"text{i}|word{i}|item{i}" for i in (1, 2)]
_TRIPLET = [f"item{i}|word{i}|text{i}" for i in (1, 2, 3)]
_RATING = "rating|distance|dissimilarity|similarity|value"
_VALUES_BY_TITLE = {
    "distances": "dissim|distance|difference|(^|[ _.])dist$",
    "similarities": "similar|related",
}
_SIGNS = {"similarities": 1, "distances": -1}

_Pair = tuple[Hashable, Hashable]


log = logging.getLogger("align_eval")


def _wording(request: Request, table: Table, roles: Sequence[str], columns: Sequence[list[str]]) -> Wording:
    table.check()
    items = [item for column in columns for item in column]
    wording = wording_of(request, all(table.names[role].startswith("text") for role in roles), items)
    if wording["readout"] and not request.options["show"]:
        for at, (item, usual) in enumerate(zip(items, usual_spellings(items), strict=True)):
            if item.lower() != usual.lower():  # never merged, since "in." is not "in"
                cause = "Spell them alike, or if they are two words, set --task-arg show=words"
                table.refuse(at % len(columns[0]), f"this is nearly the item {excerpt(usual)}. {cause}", item)
    return wording


def _common(request: Request, table: Table, wording: Wording, participants: list[str]) -> dict[str, Any]:
    """The fields that ratings and trials share. It raises the table's problems, if there are any."""
    resample = chosen(request, "resample", get_args(Resample))
    return table.finish() | {"participants": table.kept(participants), "resample": resample, **wording}


def _merged_items(rows: Sequence[Sequence[Stimulus]], wording: Wording) -> dict[Stimulus, Stimulus]:
    """What each item is merged into under the default protocol. A file has the same rows under every protocol."""
    items = {item for row in rows for item in row}
    if not wording["readout"]:
        return {item: item for item in items}
    return {item: Stimulus(spelled(item.text, DEFAULT_PROTOCOL, wording["keep_case"])) for item in items}


def _span(table: Table, row: int, target: str, text: str, name: str) -> tuple[int, int] | None:
    spans = spans_of(target, text) if target and text else [None]
    if len(spans) != 1:
        table.refuse(row, f"target {'occurs more than once' if spans else 'is not a word'} in {name}", target)
    return spans[0] if spans else None


def _padding(pairs: Sequence[_Pair], ratings: list[float], participants: list[str]) -> list[int]:
    """The rows that only fill up a triangular matrix, as the zeros of `np.tril` do.

    One number is padding if it is the mirror of every other value. Where both cells of a pair hold it, it is a value.
    """
    keys = [(*pair, who) for pair, who in zip(pairs, participants or [""] * len(pairs), strict=True)]
    cells = {key: value for key, value in zip(keys, ratings, strict=True) if not math.isnan(value)}
    filler = max(counts := Counter(cells.values()), key=counts.__getitem__, default=None)
    others = [(a, b, who) for (a, b, who), value in cells.items() if a != b and value != filler]
    if len(others) < 2 or any(cells.get((b, a, who)) != filler for a, b, who in others):
        return []
    return [
        row
        for row, (a, b, who) in enumerate(keys)
        if ratings[row] == filler and (a == b or cells.get((b, a, who)) != filler)
    ]


def _directed(pairs: Sequence[_Pair], ratings: Sequence[float]) -> int:
    """How many pairs have another mean rating in one order than in the other."""
    by_order = defaultdict(list)
    for pair, rating in zip(pairs, ratings, strict=True):
        by_order[pair].append(rating)
    means = {pair: fmean(values) for pair, values in by_order.items()}
    return sum(not math.isclose(mean, means.get((b, a), mean)) for (a, b), mean in means.items()) // 2


def _ratings(request: Request, table: Table, roles: Sequence[str], values: str) -> Ratings:
    """`roles` names the two items and their rating. `values` is what that holds, unless its name or an option says."""
    path, (*sides, rating) = request.path, roles
    by_name = (kind for kind, names in _VALUES_BY_TITLE.items() if re.search(names, table.titles[rating]))
    values = chosen(request, "values", [*_SIGNS], next(by_name, values))
    texts, participants = [table.words(side) for side in sides], table.codes("participant")
    ratings = [_SIGNS[values] * number for number in table.numbers(rating)]
    targets = table.words("target") if "target" in table else []
    if targets and request.options["show"] == "words":
        raise UsageError(f"{path} has a target in each text, so show=words does not apply.")
    shown = [
        [
            stimulus(
                request, text, _span(table, row, targets[row], text, table.names[side]) if targets else None
            )
            for side, text in zip(sides, pair, strict=True)
        ]
        for row, pair in enumerate(zip(*texts, strict=True))
    ]
    wording = AS_TEXTS if targets else _wording(request, table, sides, texts)
    # `Dog` and `dog` are one word, but a word in two contexts is two items.
    same = _merged_items(shown, wording)
    pairs = [(same[first], same[second]) for first, second in shown]
    for row in _padding(pairs, ratings, participants):
        ratings[row] = math.nan
    for row, (first, second) in enumerate(pairs):
        if first == second or math.isnan(ratings[row]):
            table.drop(row)

    common, kept = _common(request, table, wording, participants), table.kept(ratings)
    rated = {frozenset(pair) for pair in table.kept(pairs)}
    if len(rated) < 3:
        raise UsageError(f"{path} has fewer than 3 pairs with a rating.")
    if min(kept) == max(kept):
        rows = f"{common['origins'][0]} to {common['origins'][-1]}"
        raise UsageError(f"{path}, {rows}: the ratings are all equal, so nothing can correlate with them.")
    own = [
        (a, value) for (a, b), value in zip(pairs, ratings, strict=True) if a == b and not math.isnan(value)
    ]
    if own and not request.options["values"] and fmean(value for _, value in own) < fmean(kept):
        other = next(name for name in _SIGNS if name != values)
        raise UsageError(
            f"{path} seems to hold {other}, to judge by the pairs of an item with itself. If so, set --task-arg "
            f"values={other}; if not, values={values}."
        )
    counts = {
        "unrated_pairs": len({frozenset((a, b)) for a, b in pairs if a != b} - rated),
        "self_pairs": len({item for item, _ in own}),
        "directed_pairs": _directed(table.kept(pairs), kept),
    }
    if count := counts["self_pairs"]:
        log.info(
            f"{path}: pairs of an item with itself are left out, since any model gets them right: {count:,}."
        )
    if count := counts["directed_pairs"]:
        log.warning(
            f"{path}: pairs with another rating in each direction get their mean, since a cosine has no direction: "
            f"{count:,} of {len(rated):,}."
        )
    notes = {name: count for name, count in counts.items() if count}
    return Ratings(table.kept(shown), kept, notes=notes, **common)


def _load_similarity(request: Request) -> Ratings:
    table = Table(request, [*_PAIR, _RATING], ["participant", "target"])
    return _ratings(request, table, ["text1", "text2", "rating"], "similarities")


def _load_rdm(request: Request) -> Ratings:
    table: Table
    try:
        table, roles = Table(request, [*_PAIR, _RATING], ["participant"]), ["text1", "text2", "rating"]
    except NoHeader as not_long:
        try:
            table, roles = SquareMatrix(request), ["label1", "label2", "value"]
        except NoMatrix as not_square:
            raise UsageError(f"{not_square} Nor is it a matrix in long form: {not_long}") from None
    return _ratings(request, table, roles, "distances")


def _load_triplets(request: Request) -> Trials:
    table, roles = Table(request, [*_TRIPLET, "odd"], ["participant"]), ["item1", "item2", "item3"]
    columns, participants = [table.words(role) for role in roles], table.codes("participant")
    shown = []
    for row, (odd, *items) in enumerate(zip(table.words("odd", blank_ok=True), *columns, strict=True)):
        matches = [item for item in items if item == odd] or [
            item for item in items if fold(item) == fold(odd)
        ]
        if not matches and odd in table.missing:
            table.warn(row, "odd is missing, so the trial is left out")
            table.drop(row)
        elif len(set(matches)) != 1:
            table.refuse(row, "odd is none of the row's three items. It must spell out the one chosen", odd)
        shown.append([stimulus(request, item) for item in sorted(items, key=lambda item: item in matches)])
    wording = _wording(request, table, roles, columns)
    same = _merged_items(shown, wording)
    for row, trial in enumerate(shown):
        if len(set(items := [same[item].text for item in trial])) < 3:
            table.refuse(row, "the three items are not all different", max(items, key=items.count))
    common = _common(request, table, wording, participants)
    if not table.kept(shown):
        raise UsageError(f"{request.path} has no trial with an answer in the column odd.")
    return Trials(table.kept(shown), **common)


_OPTIONS = WORDING_OPTIONS | {"resample": "auto"}

TASKS = (
    similarity_task(
        name="similarity:",
        description="Your rated pairs. Columns: text1, text2 (or word1, word2), rating, optional participant, target",
        load=_load_similarity,
        options=Table.options(*_PAIR, "rating", "participant", "target") | _OPTIONS | {"values": ""},
    ),
    similarity_task(
        name="rdm:",
        description="Your square matrix of dissimilarities, with labels on both sides; or its long form",
        load=_load_rdm,
        options=Table.options(*_PAIR, "rating", "participant") | _OPTIONS | {"values": ""},
    ),
    triplets_task(
        name="triplets:",
        description="Your odd-one-out trials. Columns: item1, item2, item3, odd, optional participant",
        load=_load_triplets,
        options=Table.options(*_TRIPLET, "odd", "participant") | _OPTIONS,
    ),
)
