"""The task that takes a lab's own responses to stimuli, from a table or from an `.npz`."""

import logging
import re
import zipfile
from collections import defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

import numpy as np

from align_eval.core import Array, Request, UsageError
from align_eval.core._base import normalised
from align_eval.tasks._judgements import ceilings
from align_eval.tasks._judgements.family import responses_task
from align_eval.tasks._judgements.measured import Measurements, warn_of_neighbours
from align_eval.tasks._user.grid import excerpt, fold, listed, tidy
from align_eval.tasks._user.table import MISSING, NUMBER, Table
from align_eval.tasks._user.wording import WORDING_OPTIONS, stimulus, wording_of

_TEXT = "text|word|item"
_BOOKKEEPING = re.compile(r"unnamed: \d+|(.*[ _.])?id|index|row|item|trial|order|run|session|subj(ect)?")
_SUMMARY = re.compile(r"((grand )?total|sum|mean|average)s?:?")

log = logging.getLogger("align_eval")


class _Read(NamedTuple):
    texts: list[str]
    as_texts: bool
    values: Array
    """Rows x channels, or participants x rows x channels."""
    channels: Sequence[str]
    blocks: Sequence[str]
    participants: Sequence[str]
    origins: Sequence[str]


def _wanted(request: Request, names: Sequence[str]) -> list[str]:
    """The channels that the option names, or none if it is not set."""
    patterns = [fold(pattern) for pattern in request.options["channels"].split(",") if pattern.strip()]
    found = {pattern: {name for name in names if fnmatchcase(fold(name), pattern)} for pattern in patterns}
    if unmatched := [pattern for pattern in patterns if not found[pattern]]:
        raise UsageError.unknown("channel", unmatched[0], names[:200])
    return [name for name in names if any(name in some for some in found.values())]


def _is_channel(name: str, cells: list[str], texts: int) -> bool:
    """Unless it holds labels, or counts the rows or stimuli."""
    given = [tidy(cell).replace("−", "-") for cell in cells if fold(cell) not in MISSING]
    numbers = [cell for cell in given if NUMBER.fullmatch(cell)]
    whole = {int(cell) for cell in numbers} if numbers and all(map(str.isdecimal, numbers)) else set()
    counts = len(whole) >= texts and max(whole) - min(whole) + 1 == len(whole) and min(whole) <= 1
    return 2 * len(numbers) >= len(given) and not counts and not _BOOKKEEPING.fullmatch(fold(name))


def _ends_in_a_summary(last_text: str, values: Array) -> bool:
    """Whether the last row holds the sums or means of the others. In few channels, its name must say so too."""
    values = values[:, np.ptp(values, axis=0) > 0]
    if len(values) < 5 or values.shape[1] < (1 if _SUMMARY.fullmatch(fold(last_text)) else 3):
        return False
    rest, last = values[:-1], values[-1]
    return any((abs(last - each) <= rest.std(axis=0) / 20).all() for each in (rest.sum(0), rest.mean(0)))


def _from_table(request: Request) -> _Read:
    table = Table(request, [_TEXT], ["participant", "block"])
    texts, participants, blocks = table.words("text"), table.codes("participant"), table.codes("block")
    if not (channels := _wanted(request, [*table.extras])):
        channels = [
            name for name in table.extras if _is_channel(name, table.cells(name), max(len(set(texts)), 1))
        ]
        if others := [excerpt(name) for name in table.extras if name not in channels]:
            log.warning(
                f"{request.path}: not read as channels, since they hold labels or counts: {listed(others, 10)}. "
                "The option channels chooses others."
            )
    channels.sort()  # so that the order of the columns changes nothing
    columns = [table.numbers(name, blank_ok=True) for name in channels]
    values = np.array(columns).T.reshape(len(texts), len(channels))
    if texts and _ends_in_a_summary(texts[-1], values):
        cause = "this row holds the others' totals or means. Delete it, or if it is a stimulus, move it up"
        table.refuse(len(texts) - 1, cause, texts[-1])
    table.drop_repeats(texts, [row.tobytes() for row in values], *filter(None, (participants, blocks)))
    origins = table.finish()["origins"]
    if not channels:
        raise UsageError(f"{request.path} has no column of numbers beside {table.names['text']}.")
    kept = table.kept(range(len(texts)))
    as_texts = table.names["text"] == "text"
    return _Read(
        table.kept(texts),
        as_texts,
        values[kept],
        channels,
        table.kept(blocks),
        table.kept(participants),
        origins,
    )


def _from_arrays(request: Request) -> _Read:
    path = request.path
    try:
        with np.load(Path(path).expanduser(), allow_pickle=False) as file:
            arrays = {name.lower().removesuffix("s"): file[name] for name in file}
    except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        advice = " Pickles are never loaded: save texts as np.array(texts, dtype=str)." * (
            "pickle" in str(error)
        )
        raise UsageError(f"Cannot read {path} as an .npz ({error}).{advice}") from error
    kind = next((name for name in _TEXT.split("|") if name in arrays), None)
    values = arrays.get("response", arrays.get("vector"))
    if kind is None or values is None:
        raise UsageError(f"{path} needs the arrays texts (or words) and responses.")

    def labels(name: str, count: int) -> list[str]:
        if name in arrays and arrays[name].shape != (count,):
            raise UsageError(f"In {path}, {name}s has the shape {arrays[name].shape}, and not ({count},).")
        each = arrays[name].tolist() if name in arrays else []
        return [normalised(x.decode(errors="replace") if isinstance(x, bytes) else str(x)) for x in each]

    texts = labels(kind, arrays[kind].size)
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
    if bad := [
        f"row {row}" for row, text in enumerate(texts) if not text or np.isinf(values[..., row, :]).any()
    ]:
        raise UsageError(f"{path}, {listed(bad, 10)}: the text is empty, or a response is infinite.")
    channels = labels("channel", values.shape[-1]) or [*map(str, range(values.shape[-1]))]
    if wanted := set(_wanted(request, channels)):
        values, channels = (
            values[..., [name in wanted for name in channels]],
            [c for c in channels if c in wanted],
        )
    participants = labels("participant", len(texts)) if values.ndim == 2 else []
    origins = [f"row {row}" for row in range(len(texts))]
    values = values.astype(np.result_type(values, np.float32), copy=False)
    return _Read(texts, kind == "text", values, channels, labels("block", len(texts)), participants, origins)


def _by_participant(read: _Read) -> _Read:
    """With one row for each text in each block, and the participants on an axis of their own."""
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


def _taken(read: _Read, rows: Sequence[int]) -> _Read:
    texts, blocks, origins = (
        [column[row] for row in rows] if column else [] for column in (read.texts, read.blocks, read.origins)
    )
    return read._replace(texts=texts, blocks=blocks, origins=origins)


def _load(request: Request) -> Measurements:
    path = request.path
    read = _from_arrays(request) if Path(path).suffix.lower() == ".npz" else _from_table(request)
    if read.participants:
        read = _by_participant(read)
    elif 2 * len(set(read.texts)) <= len(read.texts) and read.values.ndim == 2:
        log.warning(
            f"{path}: each row is predicted, though texts repeat. If rows are participants', name that column."
        )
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
    if not read.blocks:
        warn_of_neighbours(means, path)
    return Measurements(
        shown=[stimulus(request, text) for text in read.texts],
        responses=means,
        channels=read.channels,
        blocks=read.blocks,
        wording=wording_of(request, read.as_texts, read.texts),
        ceiling=ceilings.of_responses(read.values) if read.values.ndim == 3 else None,
        origins=read.origins,
    )


TASK = responses_task(
    name="responses:",
    description="Your responses. Columns: text, one for each channel, optional participant, block; or an .npz",
    load=_load,
    options=Table.options(_TEXT, "participant", "block") | WORDING_OPTIONS | {"channels": ""},
)
