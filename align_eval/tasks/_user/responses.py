"""The task that takes a lab's own responses to stimuli, from a table or from an `.npz`."""

import logging
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from align_eval.core import Array, Request, UsageError
from align_eval.tasks._families import responses_task
from align_eval.tasks._kinds import ceilings
from align_eval.tasks._kinds.responses import Measurements
from align_eval.tasks._user import channels
from align_eval.tasks._user.arrays import labels, read_arrays
from align_eval.tasks._user.checks import LOST_CHARACTER
from align_eval.tasks._user.grid import excerpt, fold, listed
from align_eval.tasks._user.independence import require_independent
from align_eval.tasks._user.missing import Missing
from align_eval.tasks._user.table import Table
from align_eval.tasks._user.words_or_texts import WORDING_OPTIONS, stimulus, wording_of

_TEXT = "text|word|item"
_UNNAMED = ("", "all", "*")
_PASSAGE = re.compile(
    r"(passage|story|paragraph|document|article|run|session)([ _.]?(id|no|num|number|name))?"
)
_MOST_NAMED = 1_000
_FEW_CHANNELS = 30
"""So few channels may each have a scale of their own. More are judged together, since one can look odd by chance."""
_SUMMARY = re.compile(r"((grand )?total|sum|mean|average)s?:?")

log = logging.getLogger("align_eval")


class _Contents(NamedTuple):
    texts: list[str]
    as_texts: bool
    values: Array
    """Rows x channels, or participants x rows x channels."""
    channels: Sequence[str]
    blocks: Sequence[str]
    participants: Sequence[str]
    origins: Sequence[str]
    passages: Mapping[str, Sequence[str]]
    """The columns that, by their names, could be the blocks."""


def _channels(request: Request, table: Table, texts: list[str]) -> dict[str, Array]:
    """The columns that the option names. Without it, those of numbers that are plainly no bookkeeping."""
    if (option := request.options["channels"]) not in _UNNAMED:
        names = channels.named(option, [*table.extras])
        return dict(zip(names, table.array(names).T, strict=True))
    labelled = table.label_columns()
    names = [
        name for name in table.extras if name not in labelled and not channels.has_bookkeeping_name(name)
    ]
    distinct = len(set(texts))
    columns = {
        name: values
        for name, values in zip(names, table.array(names).T, strict=True)
        if not channels.counts_rows(name, values, distinct)
    }
    if others := [excerpt(name) for name in table.extras if name not in columns]:
        log.info(
            f"{request.path}: not read as channels, since they hold labels or counts: {listed(others, 10)}."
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


def _from_table(request: Request) -> _Contents:
    table = Table(request, [_TEXT], ["participant", "block"])
    texts, participants, blocks = table.words("text"), table.codes("participant"), table.codes("block")
    columns = _channels(request, table, texts)
    names = sorted(columns)  # so that the order of the columns changes nothing
    values = np.column_stack([columns[name] for name in names])
    if texts and _ends_in_a_summary(texts[-1], values):
        cause = "this row holds the others' totals or means. Delete it, or if it is a stimulus, move it up"
        table.refuse(len(texts) - 1, cause, texts[-1])
    table.drop_repeats()
    origins, kept = table.finish()["origins"], table.kept(range(len(texts)))
    _refuse_codes(table.missing, values[kept], names, origins, request.path)
    if not request.options["channels"]:
        channels.require_alike(columns, texts, participants, request.path)
    unread = [name for name in table.extras if name not in columns]
    if not participants and not request.options["each_row"]:
        _require_participants(table, texts, unread, request.path)
    return _Contents(
        texts=table.kept(texts),
        as_texts=table.names["text"] == "text",
        values=values[kept],
        channels=names,
        blocks=table.kept(blocks),
        participants=table.kept(participants),
        origins=origins,
        passages={name: table.kept(table.cells(name)) for name in unread if _PASSAGE.fullmatch(fold(name))},
    )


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


def _from_arrays(request: Request) -> _Contents:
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
    if (option := request.options["channels"]) in _UNNAMED:
        wanted = {name for name in names if not channels.has_bookkeeping_name(name)}
    else:
        wanted = set(channels.named(option, names))
    if wanted != set(names):
        values, names = (
            values[..., [name in wanted for name in names]],
            [name for name in names if name in wanted],
        )
    values, missing = (
        values.astype(np.result_type(values, np.float32), copy=False),
        Missing(request.options["missing"]),
    )
    for code in missing.numbers:
        values[values == code] = np.nan
    _refuse_codes(missing, values, names, origins, path)
    return _Contents(
        texts=texts,
        as_texts=kind == "text",
        values=values,
        channels=names,
        blocks=labels(arrays, "block", len(texts), path),
        participants=labels(arrays, "participant", len(texts), path) if values.ndim == 2 else [],
        origins=origins,
        passages={},
    )


def _by_participant(read: _Contents) -> _Contents:
    """The same responses with one row for each text in each block, and the participants on an axis of their own."""
    keys = list(zip(read.texts, read.blocks or read.texts, strict=True))
    first = {key: row for row, key in reversed(list(enumerate(keys)))}
    rows = sorted(first.values())
    place = {keys[row]: at for at, row in enumerate(rows)}
    people = {name: at for at, name in enumerate(sorted(set(read.participants)))}
    cells = defaultdict(list)
    for name, key, row in zip(read.participants, keys, read.values, strict=True):
        cells[people[name], place[key]].append(row)
    values = np.full((len(people), len(rows), len(read.channels)), np.nan, read.values.dtype)
    for cell, repeats in cells.items():
        values[cell] = ceilings.mean_of(repeats) if len(repeats) > 1 else repeats[0]
    return _taken(read, rows)._replace(values=values)


def _taken(read: _Contents, rows: Sequence[int]) -> _Contents:
    texts, blocks, origins = (
        [column[row] for row in rows] if column else [] for column in (read.texts, read.blocks, read.origins)
    )
    passages = {name: [column[row] for row in rows] for name, column in read.passages.items()}
    return read._replace(texts=texts, blocks=blocks, origins=origins, passages=passages)


def _load(request: Request) -> Measurements:
    path = request.path
    read = _from_arrays(request) if Path(path).suffix.lower() == ".npz" else _from_table(request)
    if read.participants:
        read = _by_participant(read)
    answered = ~np.isnan(read.values).all(axis=-1).reshape(-1, len(read.texts)).all(axis=0)
    if not answered.all():
        places = [read.origins[row] for row in np.flatnonzero(~answered).tolist()]
        log.warning(f"{path}, {listed(places, 5)}: left out, since every channel is missing.")
        read = _taken(read, np.flatnonzero(answered).tolist())._replace(values=read.values[..., answered, :])
    means = ceilings.mean_of(list(read.values)) if read.values.ndim == 3 else read.values
    usable = np.ptp(means, axis=0) > 0 if len(means) else np.zeros(1, bool)
    if not usable.any():
        raise UsageError(f"{path}: in every channel the values are all equal, or some are missing.")
    if not usable.all():
        names = [excerpt(read.channels[channel]) for channel in np.flatnonzero(~usable).tolist()]
        log.warning(f"{path}: channels that are constant or lack a value are left out: {listed(names, 5)}.")
    wording = wording_of(request, read.as_texts, read.texts)
    if not read.blocks and not request.options["independent"]:
        require_independent(read.texts, means, np.flatnonzero(usable), read.passages, path)
    scored = [read.channels[channel] for channel in np.flatnonzero(usable).tolist()]
    log.info(f"{path}: the channels are {listed([*map(excerpt, scored)], 30)}.")
    ceiling = ceilings.of_responses(read.values) if read.values.ndim == 3 else None
    return Measurements(
        [stimulus(request, text) for text in read.texts],
        means,
        channels=read.channels,
        blocks=read.blocks,
        ceilings={"encoding_r": ceiling} if ceiling else {},
        brain=request.options["brain"],
        origins=read.origins,
        notes={"channel_names": scored} if len(scored) <= _MOST_NAMED else {},
        **wording,
    )


TASK = responses_task(
    name="responses:",
    description="Your responses. Columns: text, one for each channel, optional participant, block; or an .npz",
    load=_load,
    options=Table.options(_TEXT, "participant", "block")
    | WORDING_OPTIONS
    | {"channels": "", "independent": False, "each_row": False, "brain": False},
    reference=lambda options: "brain" if options["brain"] else "human",
)
