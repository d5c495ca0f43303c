"""The tasks that take a lab's own ratings of pairs, dissimilarity matrix, or odd-one-out trials."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, get_args

import numpy as np

from align_eval.core import DEFAULT_PROTOCOL, Array, Covariates, Request, Stimulus, UsageError
from align_eval.tasks._families import similarity_task, triplets_task
from align_eval.tasks._kinds.comparisons import Resample
from align_eval.tasks._kinds.items import spelled
from align_eval.tasks._kinds.ratings import Ratings, surface_covariates
from align_eval.tasks._kinds.triplets import Trials
from align_eval.tasks._user import channels
from align_eval.tasks._user.arrays import npz_matrices, npz_trials
from align_eval.tasks._user.cells import Coded
from align_eval.tasks._user.checks import CheckedRows
from align_eval.tasks._user.grid import excerpt, fold, usual_spellings
from align_eval.tasks._user.header import NoHeader
from align_eval.tasks._user.matrix import NoMatrix, Pairs, read_matrix
from align_eval.tasks._user.table import Table
from align_eval.tasks._user.trial_logs import keep_trials
from align_eval.tasks._user.words_or_texts import WORDING_OPTIONS, chosen, stimulus, wording_of
from align_eval.tasks._wording import AS_TEXTS, Wording, spans_of

_PAIR = [f"text{i}|word{i}|item{i}" for i in (1, 2)]
_TRIPLET = [f"item{i}|word{i}|text{i}" for i in (1, 2, 3)]
_RATING = "rating|distance|dissimilarity|similarity|value"
_VALUES_BY_TITLE = {
    "distances": "dissim|distance|difference|(^|[ _.])dist[ _.]?$",
    "similarities": "similar|related",
}
_SIGNS = {"similarities": 1, "distances": -1}

log = logging.getLogger("align_eval")


def _shown(
    request: Request, rows: CheckedRows, items: Coded, named_texts: bool
) -> tuple[list[Stimulus], Wording]:
    rows.check()
    counts: Counter[str] = Counter()
    for text, count in zip(items.texts, np.bincount(items.codes.ravel()).tolist(), strict=False):
        if count:
            counts[text] += count
    wording = wording_of(request, named_texts, [*counts])
    if wording["readout"] and not request.options["show"]:
        for item, usual in usual_spellings(counts).items():
            if item.lower() != usual.lower():  # never merged, since "in." is not "in"
                cause = "Spell them alike, or if they are two words, set --task-arg show=words"
                holding = items.where(item.__eq__).any(axis=1)
                rows.refuse(holding, f"this is nearly the item {excerpt(usual)}. {cause}", item)
    return [stimulus(request, text) for text in items.texts], wording


def _numbered(values: Sequence[Any]) -> Array:
    """Equal values get equal numbers."""
    known: dict[Any, int] = {}
    return np.array([known.setdefault(value, len(known)) for value in values], np.int32)


def _merged(items: Sequence[Stimulus], wording: Wording) -> Array:
    """A number for each item as the default protocol merges them. A file has the same rows under every protocol."""
    if not wording["readout"]:
        return _numbered(items)
    return _numbered([spelled(item.text, DEFAULT_PROTOCOL, wording["keep_case"]) for item in items])


def _participants(table: Table) -> Array | None:
    """They are numbered by their names, so that the order of the rows changes nothing."""
    if "participant" not in table:
        return None
    names, codes = table.identifiers("participant")
    return np.unique(names, return_inverse=True)[1].astype(np.int32)[codes]


def _common(request: Request, rows: CheckedRows, participants: Array | None) -> dict[str, Any]:
    """The fields that ratings and trials share. It raises the rows' problems, if there are any."""
    return rows.finish() | {
        "participants": () if participants is None else participants[rows.is_kept],
        "resample": chosen(request, "resample", get_args(Resample)),
        "notes": rows.notes,
    }


def _padding(pairs: Array, values: Array, participants: Array | None) -> Array:
    """The rows that only fill up a triangular matrix, as the zeros of `np.tril` do.

    One number is padding if it is the mirror of every other value. Where both cells of a pair hold it, it is a value.
    """
    first, second = pairs.T
    levels, counts = np.unique(values, return_counts=True, equal_nan=True)
    counts[np.isnan(levels)] = 0
    is_filler = values == levels[counts.argmax()]
    others = ~is_filler & ~np.isnan(values) & (first != second)
    if others.sum() >= 2 and 4 * is_filler.sum() >= others.sum():
        size = np.int64(pairs.max() + 1)
        whose = 0 if participants is None else participants * size**2
        mirrored = np.isin(whose + second * size + first, (whose + first * size + second)[is_filler])
        if mirrored[others].all():
            return is_filler & ((first == second) | ~mirrored)
    return np.zeros(len(values), bool)


def _count_pairs(pairs: Array, values: Array, is_kept: Array) -> tuple[int, int, int]:
    """How many distinct pairs have a rating, have none, and have another mean in one order than in the other."""
    first, second = pairs.T
    keys = np.minimum(first, second) * np.int64(pairs.max() + 1) + np.maximum(first, second)
    rated, listed = (
        int(np.count_nonzero(np.diff(np.sort(keys[rows]), prepend=-1))) for rows in (is_kept, first != second)
    )
    if rated == is_kept.sum():
        return rated, listed - rated, 0
    cells = 2 * np.unique(keys[is_kept], return_inverse=True)[1] + (first > second)[is_kept]
    counts, sums = (np.bincount(cells, each, 2 * rated).reshape(-1, 2) for each in (None, values[is_kept]))
    both = np.minimum(*counts.T) > 0
    there, back = (sums[both] / counts[both]).T
    return rated, listed - rated, int((~np.isclose(there, back, 1e-9, 0)).sum())


def _ratings(
    request: Request, read: Pairs, items: list[Stimulus], wording: Wording, kind: str, surface: bool
) -> Ratings:
    """`kind` is what the values are, unless the option `values` says otherwise. `surface` is as in `_covariates`."""
    path, rows, kind = request.path, read.rows, chosen(request, "values", [*_SIGNS], kind)
    # `Dog` and `dog` are one word, but a word in two contexts is two items.
    pairs, values = _merged(items, wording)[read.items.codes], _SIGNS[kind] * read.values
    values[_padding(pairs, values, read.participants)] = np.nan
    own = (pairs[:, 0] == pairs[:, 1]) & ~np.isnan(values)
    rows.drop(own | np.isnan(values))
    if read.covariates is not None:
        lacking = rows.is_kept & ~np.isfinite(read.covariates).all(axis=1)
        rows.refuse(lacking, "a covariate is missing. Fill it in, or leave the pair out")

    common, kept = _common(request, rows, read.participants), values[rows.is_kept]
    rated, unrated, directed = _count_pairs(pairs, values, rows.is_kept)
    if rated < 3:
        raise UsageError(f"{path} has fewer than 3 pairs with a rating.")
    if not np.ptp(kept):
        span = f"{common['origins'][0]} to {common['origins'][-1]}"
        raise UsageError(f"{path}, {span}: the ratings are all equal, so nothing can correlate with them.")
    if own.any() and not request.options["values"] and values[own].mean() < kept.mean():
        other = next(name for name in _SIGNS if name != kind)
        raise UsageError(
            f"{path} seems to hold {other}, to judge by the pairs of an item with itself. If so, set --task-arg "
            f"values={other}; if not, values={kind}."
        )
    if selves := len(np.unique(pairs[own, 0])):
        log.info(
            f"{path}: pairs of an item with itself are left out, since any model gets them right: {selves:,}."
        )
    if directed:
        log.warning(
            f"{path}: pairs with another rating in each direction get their mean, since a cosine has no direction: "
            f"{directed:,} of {rated:,}."
        )
    counts = {"unrated_pairs": unrated, "self_pairs": selves, "directed_pairs": directed}
    common["notes"] |= {name: count for name, count in counts.items() if count}
    covariates = _covariates(read, items, surface)
    return Ratings(
        read.items.codes[rows.is_kept], kept, items=items, covariates=covariates, **common, **wording
    )


def _covariates(read: Pairs, items: list[Stimulus], surface: bool) -> Covariates | None:
    """The file's own, and with `surface` those of the texts' surface form."""
    own = None if read.covariates is None else read.covariates[read.rows.is_kept]
    if not surface:
        return None if own is None else Covariates(own)
    form = surface_covariates([item.text for item in items], read.items.codes[read.rows.is_kept])
    return form if own is None else Covariates(np.hstack([own, form.values]))


def _in_context(request: Request, table: Table, texts: Coded) -> tuple[list[Stimulus], Coded]:
    """An item for each text and target, and the rows in terms of those."""
    if request.options["show"] == "words":
        raise UsageError(f"{request.path} has a target in each text, so show=words does not apply.")
    targets = table.coded("target")
    keys, codes = np.unique(
        texts.codes * np.int64(len(targets.texts)) + targets.codes[:, None], return_inverse=True
    )
    shown = [
        (texts.texts[text], targets.texts[at])
        for text, at in zip(*divmod(keys, len(targets.texts)), strict=True)
    ]
    spans = [spans_of(target, text) if target and text else [None] for text, target in shown]
    codes = codes.reshape(-1, 2)
    for side, counts in zip(("text1", "text2"), np.array([*map(len, spans)])[codes].T, strict=True):
        table.refuse(counts == 0, f"target is not a word in {table.names[side]}", targets.at)
        table.refuse(counts > 1, f"target occurs more than once in {table.names[side]}", targets.at)
    table.check()
    items = [stimulus(request, text, span) for (text, _), (span,) in zip(shown, spans, strict=True)]
    return items, Coded([item.text for item in items], codes)


def _are_named_texts(table: Table, roles: Sequence[str]) -> bool:
    return all(table.names[role].startswith("text") for role in roles)


def _from_table(request: Request, table: Table, kind: str) -> Ratings:
    sides = ["text1", "text2"]
    keep_trials(request, table, sides, "rating")
    texts, participants = Coded.side_by_side([*map(table.coded, sides)]), _participants(table)
    read = Pairs(table, texts, table.values("rating"), participants)
    names, surface = channels.covariates(request, [*table.extras])
    if names:
        read = read._replace(
            covariates=np.column_stack([table.values(name, blank_ok=True) for name in names])
        )
    by_name = (kind for kind, names in _VALUES_BY_TITLE.items() if re.search(names, table.titles["rating"]))
    if "target" in table:
        items, texts = _in_context(request, table, texts)
        return _ratings(request, read._replace(items=texts), items, AS_TEXTS, next(by_name, kind), surface)
    return _ratings(
        request,
        read,
        *_shown(request, table, texts, _are_named_texts(table, sides)),
        next(by_name, kind),
        surface,
    )


def _load_similarity(request: Request) -> Ratings:
    return _from_table(request, Table(request, [*_PAIR, _RATING], ["participant", "target"]), "similarities")


def _refuse_column_options(request: Request, *more: str) -> None:
    for option in filter(request.options.get, (*more, "participant_columns", "where")):
        raise UsageError(
            f"The option {option} names columns, which {request.path} does not have. Leave it out, or give each "
            "judgement a row of a table. An .npz of distances takes covariates from its array of that name."
        )


def _load_rdm(request: Request) -> Ratings:
    if request.path.lower().endswith(".npz"):
        read, named_texts = npz_matrices(request)
    else:
        try:
            return _from_table(request, Table(request, [*_PAIR, _RATING], ["participant"]), "distances")
        except NoHeader as not_long:
            try:
                read, named_texts = read_matrix(request), False
            except NoMatrix as not_square:
                raise UsageError(f"{not_square} Nor is it a matrix in long form: {not_long}") from None
    if surface := fold(request.options["covariates"]) == channels.SURFACE:
        _refuse_column_options(request)
    else:
        _refuse_column_options(request, "covariates")
    return _ratings(request, read, *_shown(request, read.rows, read.items, named_texts), "distances", surface)


def _table_trials(request: Request) -> tuple[CheckedRows, Coded, Array | None, bool]:
    table, roles = Table(request, [*_TRIPLET, "odd"], ["participant"]), ["item1", "item2", "item3"]
    keep_trials(request, table, roles, "odd", chosen=True)
    items, participants = Coded.side_by_side([*map(table.coded, roles)]), _participants(table)
    odd = table.coded("odd", "blank", "retyped")
    # The choice is the item that is spelled as `odd` is, or else the one that differs from it only in case.
    exact, folded = (
        numbers[items.codes] == numbers[len(items.texts) :][odd.codes, None]
        for numbers in map(_numbered, (items.texts + odd.texts, [*map(fold, items.texts + odd.texts)]))
    )
    is_exact = exact.any(axis=1)
    matches = np.where(is_exact[:, None], exact, folded)
    unanswered = ~matches.any(axis=1) & odd.where(table.missing.__contains__)
    table.warn(unanswered, "odd is missing, so the trial is left out")
    table.drop(unanswered)
    cause = "odd is none of the row's three items. It must spell out the one chosen"
    table.refuse(~unanswered & ~is_exact & (matches.sum(axis=1) != 1), cause, odd.at)
    odd_last = np.array([[1, 2, 0], [0, 2, 1], [0, 1, 2]], np.int8)[matches.argmax(axis=1)]
    items = items._replace(codes=np.take_along_axis(items.codes, odd_last, axis=1))
    return table, items, participants, _are_named_texts(table, roles)


def _load_triplets(request: Request) -> Trials:
    if is_npz := request.path.lower().endswith(".npz"):
        _refuse_column_options(request)
    rows, trials, participants, named_texts = (npz_trials if is_npz else _table_trials)(request)
    items, wording = _shown(request, rows, trials, named_texts)
    a, b, c = _merged(items, wording)[trials.codes].T
    rows.refuse(
        (a == b) | (a == c) | (b == c),
        "the three items are not all different",
        lambda row: trials.texts[trials.codes[row, 1 if b[row] == c[row] else 0]],
    )
    common = _common(request, rows, participants)
    if not rows.is_kept.any():
        raise UsageError(f"{request.path} has no trial with an answer in the column odd.")
    return Trials(trials.codes[rows.is_kept], items=items, **common, **wording)


_OPTIONS = WORDING_OPTIONS | {"resample": "auto", "participant_columns": "", "where": ""}
_RATING_OPTIONS = _OPTIONS | {"values": "", "covariates": ""}

TASKS = (
    similarity_task(
        name="similarity:",
        description="Your rated pairs. Columns: text1, text2 (or word1, word2), rating, optional participant, target",
        load=_load_similarity,
        options=Table.options(*_PAIR, "rating", "participant", "target") | _RATING_OPTIONS,
    ),
    similarity_task(
        name="rdm:",
        description="Your square matrix of dissimilarities, with labels on both sides; its long form; or an .npz",
        load=_load_rdm,
        options=Table.options(*_PAIR, "rating", "participant") | _RATING_OPTIONS,
    ),
    triplets_task(
        name="triplets:",
        description="Your odd-one-out trials. Columns: item1, item2, item3, odd, optional participant; or an .npz",
        load=_load_triplets,
        options=Table.options(*_TRIPLET, "odd", "participant") | _OPTIONS,
    ),
)
