"""A file of responses to stimuli, as it was saved: a table or an `.npz`."""

import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from align_eval.core import Array, Request, UsageError
from align_eval.tasks._user import channels, reading_order
from align_eval.tasks._user.arrays import labels, read_arrays
from align_eval.tasks._user.checks import LOST_CHARACTER
from align_eval.tasks._user.grid import excerpt, fold, listed
from align_eval.tasks._user.missing import Missing
from align_eval.tasks._user.table import Table

_TEXT = "text|word|item"
_LABELS = ("participant", "block", "passage")
FILE_OPTIONS = Table.options(_TEXT, *_LABELS) | {
    "position_column": "",
    "channels": "",
    "covariates": "",
    "each_row": False,
}

_UNNAMED = ("", "all", "*")
_BLOCK = re.compile(r"(passage|story|paragraph|document|article|run|session)([ _.]?(id|no|num|number|name))?")
_FEW_CHANNELS = 30
"""So few channels may each have a scale of their own. More are judged together, since one can look odd by chance."""
_SUMMARY = re.compile(r"((grand )?total|sum|mean|average)s?:?")

log = logging.getLogger("align_eval")


class Contents(NamedTuple):
    """What a file holds. A list of labels is empty if the file has none."""

    texts: list[str]
    as_texts: bool
    values: Array
    """Rows x channels, or participants x rows x channels."""
    channels: Sequence[str]
    covariates: Array
    """Rows x covariates, of which there may be none."""
    beyond_surface: bool
    """Whether the option `covariates` asks for those of surface form too."""
    blocks: Sequence[str]
    passages: Sequence[str]
    positions: Array
    """What orders the rows of a passage."""
    participants: Sequence[str]
    origins: Sequence[str]
    possible_blocks: Mapping[str, Sequence[str]]
    """The columns that, by their names, could be the blocks."""
    notes: Mapping[str, object]

    def taken(self, rows: Array) -> "Contents":
        """Only these rows, but for the `values`, which stay as they are."""

        def cut(column: Sequence[str]) -> list[str]:
            return [column[row] for row in rows.tolist()] if len(column) else []

        return self._replace(
            texts=cut(self.texts),
            covariates=self.covariates[rows],
            blocks=cut(self.blocks),
            passages=cut(self.passages),
            positions=self.positions[rows],
            participants=cut(self.participants),
            origins=cut(self.origins),
            possible_blocks={name: cut(column) for name, column in self.possible_blocks.items()},
        )


def read(request: Request) -> Contents:
    return _from_arrays(request) if Path(request.path).suffix.lower() == ".npz" else _from_table(request)


def _candidates(request: Request, table: Table, names: Sequence[str]) -> list[str]:
    """The columns that the option names. Without it, those of numbers that are not named like bookkeeping."""
    if (option := request.options["channels"]) not in _UNNAMED:
        return channels.named(option, names)
    labelled = table.label_columns()
    return [name for name in names if name not in labelled and not channels.has_bookkeeping_name(name)]


def _channels(
    request: Request, table: Table, names: Sequence[str], texts: list[str], others: Sequence[str]
) -> dict[str, Array]:
    """The values of those candidates that do not count rows. `others` are the columns with another use."""
    columns = dict(zip(names, table.array(names).T, strict=True))
    if request.options["channels"] not in _UNNAMED:
        return columns
    distinct = len(set(texts))
    columns = {name: own for name, own in columns.items() if not channels.counts_rows(name, own, distinct)}
    if unread := [excerpt(name) for name in table.extras if name not in columns and name not in others]:
        log.info(
            f"{request.path}: not read as channels, since they hold labels or counts: {listed(unread, 10)}."
        )
    if not columns:
        table.check()
        raise UsageError(
            f"{request.path} has no column of numbers beside {table.names['text']}, labels and counts. "
            "Name any that holds responses with --task-arg channels=NAME."
        )
    return columns


def _require_participants(table: Table, texts: list[str], unread: list[str], path: str) -> None:
    """Refuse texts that repeat under the values of some column, as they would under participants' names."""
    distinct = len(set(texts))
    for name in unread:
        cells = table.cells(name)
        sees_many = len(cells) / len(set(cells)) >= max(5, distinct / 20)
        if sees_many and len({*zip(texts, cells, strict=True)}) >= 2 * distinct:
            raise UsageError(
                f"{path}: the texts repeat under the values of {excerpt(name)}. If a column names the participants, "
                "set --task-arg participant_column=NAME, and their mean is predicted. To predict each row, set "
                "each_row=true."
            )


def _ends_in_a_summary(last_text: str, values: Array) -> bool:
    """Whether the last row holds the sums or means of the others. In few channels, its name must say so too."""
    values = values[:, np.ptp(values, axis=0) > 0]
    if len(values) < 5 or values.shape[1] < (1 if _SUMMARY.fullmatch(fold(last_text)) else 3):
        return False
    rest, last = values[:-1], values[-1]
    return any(
        (abs(last - summary) <= rest.std(axis=0) / 20).all() for summary in (rest.sum(0), rest.mean(0))
    )


def _from_table(request: Request) -> Contents:
    path, options, table = request.path, request.options, Table(request, [_TEXT], _LABELS)
    in_passages = "passage" in table
    covariates, beyond_surface = channels.covariates(request, [*table.extras])
    ordering = channels.named(options["position_column"], [*table.extras], "column")
    if len(ordering) > in_passages:
        raise UsageError(f"{path}: position_column names one column, which orders the rows of each passage.")
    others = [*covariates, *ordering]
    numberings = [
        name for name in table.extras if in_passages and reading_order.is_named_like_a_position(name)
    ]
    unnamed = numberings if options["channels"] in _UNNAMED else []
    free = [name for name in table.extras if name not in others and name not in unnamed]
    candidates = _candidates(request, table, free)
    table.leave_out_other_rows(["text", "passage"] if in_passages else ["text"], candidates)
    texts = table.words("text")
    participants, blocks, passages = map(table.codes, _LABELS)
    columns = _channels(request, table, candidates, texts, others)
    names = sorted(columns)  # so that the order of the columns changes nothing
    values = np.column_stack([columns[name] for name in names])
    known = np.array([table.values(name, blank_ok=True) for name in covariates]).reshape(-1, len(texts)).T
    positions = table.array(ordering)[:, 0] if ordering else np.zeros(len(texts))
    table.refuse(np.isnan(positions), "the position is missing. Fill it in")
    if _ends_in_a_summary(texts[-1], values):
        cause = "this row holds the others' totals or means. Delete it, or if it is a stimulus, move it up"
        table.refuse(len(texts) - 1, cause, texts[-1])
    if ordering or not in_passages:  # else a word may recur, with the same response
        table.drop_repeats()
    table.finish()
    kept = np.flatnonzero(table.is_kept)
    values = values if len(kept) == len(values) else values[kept]
    _refuse_codes(table.missing, values, names, table.origins[kept], path)
    if not options["channels"]:
        channels.require_alike(columns, texts, participants, path)
    unread = [name for name in table.extras if name not in columns and name not in others]
    if in_passages and not ordering:
        labelled = table.label_columns() if numberings else set()
        numbers = {name: table.array([name])[:, 0] for name in numberings if name not in labelled}
        positions = reading_order.positions_by_row(texts, passages, participants, numbers, path)
    elif not (in_passages or participants or options["each_row"]):
        _require_participants(table, texts, unread, path)
    return Contents(
        texts=texts,
        as_texts=table.names["text"] == "text",
        values=values,
        channels=names,
        covariates=known,
        beyond_surface=beyond_surface,
        blocks=blocks,
        passages=passages,
        positions=positions,
        participants=participants,
        origins=table.origins,
        possible_blocks={name: table.cells(name) for name in unread if _BLOCK.fullmatch(fold(name))},
        notes=table.notes | ({"covariate_names": covariates} if covariates else {}),
    ).taken(kept)


def _refuse_codes(
    missing: Missing, values: Array, names: Sequence[str], origins: Sequence[str], path: str
) -> None:
    parts = [slice(at, at + 1) for at in range(len(names))] if len(names) <= _FEW_CHANNELS else [slice(None)]
    places, codes = [], []
    for part in parts:
        if suspects := missing.unnamed(values[..., part]):
            *_, row, channel = np.argwhere(np.isin(values[..., part], suspects))[0]
            places.append(f"{origins[row]} of {excerpt(names[part][channel])}")
            codes += suspects
    if places:
        raise UsageError(f"{path}, {listed(places, 10)}: a response {missing.advice(sorted(set(codes)))}.")


def _from_arrays(request: Request) -> Contents:
    path, arrays = request.path, read_arrays(request.path)
    kinds = [name for name in _TEXT.split("|") if name in arrays and arrays[name].dtype.kind in "US"]
    if len(kinds) != 1 or "response" not in arrays:
        raise UsageError(f"{path} needs the arrays responses and either texts or words, which holds strings.")
    (kind,), values = kinds, arrays["response"]

    texts = labels(arrays, kind, arrays[kind].size, path)
    values = values[:, None] if values.ndim == 1 else values
    if (
        values.dtype.kind not in "fiub"
        or values.ndim not in (2, 3)
        or values.shape[-2] != len(texts)
        or not values.size
    ):
        raise UsageError(
            f"In {path}, responses must be numbers, as {len(texts)} items x channels or participants x {len(texts)} "
            f"items x channels, and not {values.dtype} of shape {values.shape}."
        )
    origins = [f"row {row}" for row in range(len(texts))]
    if bad := [
        origins[row] for row, text in enumerate(texts) if not text or np.isinf(values[..., row, :]).any()
    ]:
        raise UsageError(f"{path}, {listed(bad, 10)}: the text is empty, or a response is infinite.")
    if bad := [origins[row] for row, text in enumerate(texts) if LOST_CHARACTER in text]:
        raise UsageError(
            f"{path}, {listed(bad, 10)}: the text lost a character to a wrong encoding. Restore it."
        )
    names = labels(arrays, "channel", values.shape[-1], path) or [*map(str, range(values.shape[-1]))]
    values = values.astype(np.result_type(values, np.float32), copy=False)
    missing = Missing(request.options["missing"])
    for code in missing.numbers:
        values[values == code] = np.nan
    if (
        fold(request.options["covariates"]) not in ("", channels.SURFACE)
        or request.options["position_column"]
    ):
        raise UsageError(
            f"{path} has no columns for an option to name. Save its rows in reading order, and any covariates as "
            "the array covariates."
        )
    if (option := request.options["channels"]) in _UNNAMED:
        wanted = {name for name in names if not channels.has_bookkeeping_name(name)}
    else:
        wanted = set(channels.named(option, names))
    if wanted != set(names):
        values = values[..., [name in wanted for name in names]]
        names = [name for name in names if name in wanted]
    _refuse_codes(missing, values, names, origins, path)
    participants = labels(arrays, "participant", len(texts), path) if values.ndim == 2 else []
    passages, positions = labels(arrays, "passage", len(texts), path), np.zeros(len(texts))
    if passages:
        positions = reading_order.positions_by_row(texts, passages, participants, {}, path)
    return Contents(
        texts=texts,
        as_texts=kind == "text",
        values=values,
        channels=names,
        covariates=_array_of_covariates(arrays, missing, origins, path),
        beyond_surface=bool(request.options["covariates"]),
        blocks=labels(arrays, "block", len(texts), path),
        passages=passages,
        positions=positions,
        participants=participants,
        origins=origins,
        possible_blocks={},
        notes={},
    )


def _array_of_covariates(
    arrays: Mapping[str, Array], missing: Missing, origins: Sequence[str], path: str
) -> Array:
    given = arrays.get("covariate", np.empty((len(origins), 0)))
    if given.dtype.kind not in "fiub" or given.ndim not in (1, 2) or len(given) != len(origins):
        raise UsageError(
            f"In {path}, covariates must be numbers, as {len(origins)} items x covariates, and not {given.dtype} "
            f"of shape {given.shape}."
        )
    values = np.column_stack([given]).astype(float)
    values[np.isin(values, missing.numbers)] = np.nan
    _refuse_codes(missing, values, [f"covariate {at}" for at in range(values.shape[1])], origins, path)
    return values
