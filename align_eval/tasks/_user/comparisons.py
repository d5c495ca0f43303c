"""The tasks that take a lab's own ratings of pairs, dissimilarity matrix, or odd-one-out trials."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, get_args

from align_eval.core import Request, UsageError
from align_eval.tasks._judgements.compared import Ratings, Trials, Unit
from align_eval.tasks._judgements.family import similarity_task, triplets_task
from align_eval.tasks._judgements.sentences import spans_of
from align_eval.tasks._user.grid import excerpt, fold, usual_spellings
from align_eval.tasks._user.header import NoHeader
from align_eval.tasks._user.matrix import Matrix, NoMatrix
from align_eval.tasks._user.table import MISSING, Table
from align_eval.tasks._user.wording import WORDING_OPTIONS, chosen, stimulus, wording_of

_PAIR = [f"text{i}|word{i}|item{i}" for i in (1, 2)]
_TRIPLET = [f"item{i}|word{i}|text{i}" for i in (1, 2, 3)]
_RATING = "rating|distance|dissimilarity|similarity|value"
_SAID_BY_NAME = {"distance": "distances", "dissimilarity": "distances", "similarity": "similarities"}
_SIGNS = {"similarities": 1, "distances": -1}


def _are_texts(table: Table, roles: Sequence[str], path: str) -> bool:
    names = [table.names[role] for role in roles]
    if len(kinds := {name.startswith("text") for name in names}) > 1:
        raise UsageError(
            f"{path} mixes texts with words, in the columns {', '.join(names)}. Name them alike."
        )
    return kinds.pop()


def _common(request: Request, table: Table, as_texts: bool, columns: Sequence[list[str]]) -> dict[str, Any]:
    """Raises the table's problems, if it has any."""
    participants, items = table.codes("participant"), [item for column in columns for item in column]
    for at, (item, usual) in enumerate(zip(items, usual_spellings(items), strict=True)):
        if item.lower() != usual.lower():  # kept apart, since "in." is not "in"
            table.warn(at % len(columns[0]), f"read as another item than {excerpt(usual)}", item)
    return table.finish() | {
        "participants": table.kept(participants),
        "wording": wording_of(request, as_texts, items),
        "unit": chosen(request, "resample", get_args(Unit)),
    }


def _span(table: Table, row: int, target: str, text: str, name: str) -> tuple[int, int] | None:
    spans = spans_of(target, text) if target and text else [None]
    if len(spans) != 1:
        table.refuse(row, f"target {'occurs more than once' if spans else 'is not a word'} in {name}", target)
    return spans[0] if spans else None


def _ratings(request: Request, table: Table, roles: Sequence[str], values: str, diagonal: bool) -> Ratings:
    """`roles` names the two items and their rating. `values` is what that holds, unless an option says."""
    *sides, rating = roles
    sign = _SIGNS[chosen(request, "values", [*_SIGNS], _SAID_BY_NAME.get(table.names[rating], values))]
    texts, ratings = [table.words(side) for side in sides], table.numbers(rating)
    targets = table.words("target") if "target" in table else []
    if targets and request.options["show"] == "words":
        raise UsageError(f"{request.path} has a target in each text, so show=words does not apply.")
    shown, own = [], []
    rated: dict[object, bool] = defaultdict(bool)
    for row, pair in enumerate(zip(*texts, strict=True)):
        spans = [
            _span(table, row, targets[row], text, table.names[side]) if targets else None
            for side, text in zip(sides, pair, strict=True)
        ]
        shown.append([stimulus(request, *each) for each in zip(pair, spans, strict=True)])
        missing, twice = math.isnan(ratings[row]), pair[0] == pair[1]
        if twice and not diagonal:
            own += [] if missing else [sign * ratings[row]]
        else:
            rated[frozenset(shown[-1])] |= not missing
        if missing or (twice and not diagonal):
            table.drop(row)
        elif twice:
            table.warn(row, "an item is paired with itself, which any model gets right", pair[0])

    common = _common(request, table, bool(targets) or _are_texts(table, sides, request.path), texts)
    kept = [sign * each for each in table.kept(ratings)]
    if sum(rated.values()) < 3:
        raise UsageError(f"{request.path} has fewer than 3 pairs with a rating.")
    if min(kept) == max(kept):
        rows = f"{common['origins'][0]} to {common['origins'][-1]}"
        raise UsageError(
            f"{request.path}, {rows}: the ratings are all equal, so nothing can correlate with them."
        )
    if own and not request.options["values"] and sum(own) / len(own) < sum(kept) / len(kept):
        other = next(name for name in _SIGNS if _SIGNS[name] != sign)
        raise UsageError(
            f"{request.path} seems to hold {other}, to judge by its diagonal. If so, set --task-arg values={other}; "
            f"if not, values={next(name for name in _SIGNS if name != other)}."
        )
    unrated = len(rated) - sum(rated.values())
    return Ratings(
        shown=table.kept(shown), ratings=kept, notes={"unrated_pairs": unrated} if unrated else {}, **common
    )


def _load_similarity(request: Request) -> Ratings:
    table = Table(request, [*_PAIR, _RATING], ["participant", "target"])
    return _ratings(request, table, ["text1", "text2", "rating"], "similarities", diagonal=True)


def _load_rdm(request: Request) -> Ratings:
    table: Table
    try:
        table, roles = Table(request, [*_PAIR, _RATING], ["participant"]), ["text1", "text2", "rating"]
    except NoHeader as not_long:
        try:
            table, roles = Matrix(request), ["label1", "label2", "value"]
        except NoMatrix as not_square:
            raise UsageError(f"{not_square} Nor is it a matrix in long form: {not_long}") from None
    return _ratings(request, table, roles, "distances", diagonal=False)


def _load_triplets(request: Request) -> Trials:
    table, roles = Table(request, [*_TRIPLET, "odd"], ["participant"]), ["item1", "item2", "item3"]
    columns, shown = [table.words(role) for role in roles], []
    for row, (odd, *items) in enumerate(zip(table.words("odd", blank_ok=True), *columns, strict=True)):
        matches = [item for item in items if item == odd] or [
            item for item in items if fold(item) == fold(odd)
        ]
        if all(items) and len(set(items)) < 3:
            table.refuse(row, "the three items are not all different", max(items, key=items.count))
        elif not matches and odd.lower() in MISSING:
            table.warn(row, "odd is missing, so the trial is left out")
            table.drop(row)
        elif len(matches) != 1:
            table.refuse(row, "odd is none of the row's three items. It must spell out the one chosen", odd)
        shown.append([stimulus(request, item) for item in sorted(items, key=lambda item: item in matches)])
    common = _common(request, table, _are_texts(table, roles, request.path), columns)
    if not table.kept(shown):
        raise UsageError(f"{request.path} has no trial with an answer in the column odd.")
    return Trials(shown=table.kept(shown), **common)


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
