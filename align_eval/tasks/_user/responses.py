"""The task that takes a lab's own responses to stimuli."""

import logging
from collections.abc import Hashable, Sequence

import numpy as np
import regex

from align_eval._surface import SURFACE_FORM, text_counts
from align_eval.core import Array, Ceiling, Covariates, Request, UsageError
from align_eval.tasks._families import responses_task
from align_eval.tasks._kinds import ceilings
from align_eval.tasks._kinds.passages import passage_covariates
from align_eval.tasks._kinds.responses import FEW_CHANNELS, Measurements, numbered
from align_eval.tasks._user import reading_order, response_files
from align_eval.tasks._user.grid import excerpt, listed
from align_eval.tasks._user.independence import require_independent
from align_eval.tasks._user.response_files import Contents
from align_eval.tasks._user.words_or_texts import WORDING_OPTIONS, stimulus, wording_of
from align_eval.tasks._wording import UNSPACED, Wording

_MOST_NAMED = 1_000

log = logging.getLogger("align_eval")


def _means(values: Array, groups: Array, count: int) -> Array:
    """The mean of each group's rows, over those that have a value."""
    from scipy.sparse import csr_array

    members = csr_array(
        (np.ones(len(groups), values.dtype), (groups, np.arange(len(groups)))), (count, len(groups))
    )
    totals = members @ np.nan_to_num(values)
    with np.errstate(invalid="ignore"):
        return np.divide(totals, members @ ~np.isnan(values), out=totals)


def _merged(read: Contents, places: Array) -> Contents:
    """One row for each place, in their order. Any participants get an axis of their own."""
    first = np.unique(places, return_index=True)[1]
    if read.participants:
        people = np.unique(read.participants, return_inverse=True)[1]
        cells = (people.max() + 1, len(first))
        values = _means(read.values, people * len(first) + places, np.prod(cells)).reshape(*cells, -1)
    else:
        values = read.values if (np.diff(places) == 1).all() else read.values[..., first, :]
    return read.taken(first)._replace(values=values, covariates=_means(read.covariates, places, len(first)))


def _in_reading_order(read: Contents, path: str) -> Contents:
    """Passages go in the order of their names, so that the order of the rows changes no fold."""
    names = {name: at for at, name in enumerate(sorted(set(read.passages), key=_naturally))}
    keys = np.column_stack([[names[name] for name in read.passages], read.positions])
    places = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
    reading_order.require_one_text(read.texts, places, read.participants, read.origins, path)
    read = _merged(read, places)
    reading_order.require_no_gaps(read.passages, read.positions, read.origins, path)
    return read


def _naturally(name: str) -> tuple[Sequence[Hashable], str]:
    """`story2` comes before `story10`."""
    return [int(part) if at % 2 else part for at, part in enumerate(regex.split(r"([0-9]+)", name))], name


def _with_answers(read: Contents, path: str) -> tuple[Contents, Array]:
    """The rows that are needed, and which of them have a response. A passage needs the others as context."""
    known = ~np.isnan(read.values).all(axis=-1)
    answered = np.count_nonzero(known.reshape(-1, len(read.texts)), axis=0) > 0
    if answered.all():
        return read, answered
    places = listed([read.origins[row] for row in np.flatnonzero(~answered).tolist()], 5)
    if read.passages:
        log.info(f"{path}, {places}: only read as context, since every channel is missing.")
        return read, answered
    log.warning(f"{path}, {places}: left out, since every channel is missing.")
    kept = read.taken(np.flatnonzero(answered))._replace(values=read.values[..., answered, :])
    return kept, answered[answered]


def _usable_channels(means: Array, channels: Sequence[str], path: str) -> Array:
    usable = np.ptp(means, axis=0) > 0 if len(means) else np.zeros(1, bool)
    if not usable.any():
        raise UsageError(f"{path}: in every channel the values are all equal, or some are missing.")
    if names := [excerpt(channels[channel]) for channel in np.flatnonzero(~usable).tolist()]:
        log.warning(f"{path}: channels that are constant or lack a value are left out: {listed(names, 5)}.")
    return usable


def _wording(request: Request, read: Contents) -> Wording:
    options = request.options
    if not read.passages:
        wording = wording_of(request, read.as_texts, read.texts)
        if wording["readout"] and not options["show"]:
            reading_order.require_no_running_text(read.texts, request.path)
        return wording
    if options["template"] or options["show"] == "words" or options["pooling"] == "sentence":
        raise UsageError(
            f"{request.path}: a passage's rows are read in their own context, so they take no template. To show "
            "them alone, name that column with --task-arg block_column=NAME."
        )
    unspaced = sum(bool(regex.search(UNSPACED, text)) for text in read.texts)
    return Wording(readout=None, keep_case=True, spaced=2 * unspaced <= len(read.texts))


def _covariates(read: Contents, answered: Array, spaced: bool, path: str) -> Covariates | None:
    if len(lacking := np.flatnonzero(answered & ~np.isfinite(read.covariates).all(axis=1))):
        places = listed([read.origins[row] for row in lacking.tolist()], 10)
        raise UsageError(
            f"{path}, {places}: a covariate is missing. Fill it in, or leave the responses empty."
        )
    own = np.where(answered[:, None], read.covariates, 0)
    if not read.beyond_surface:
        return Covariates(own) if own.size else None
    texts, passages = read.texts, read.passages
    surface = passage_covariates(texts, passages, spaced=spaced) if passages else text_counts(texts)
    return Covariates(np.hstack([own, surface])) if own.size else Covariates(surface, SURFACE_FORM)


def _ceilings(values: Array, channels: Sequence[str], usable: Array) -> dict[str, Ceiling]:
    """With participants, the ceiling of the mean over channels, and that of each channel if they are few."""
    if values.ndim < 3 or not (overall := ceilings.of_responses(values)):
        return {}
    found = {"encoding_r": overall}
    for channel in np.flatnonzero(usable).tolist() if 1 < len(channels) <= FEW_CHANNELS else ():
        if own := ceilings.of_responses(values[..., [channel]]):
            found[f"encoding_r/{channels[channel]}"] = own
    return found


def _load(request: Request) -> Measurements:
    path, read = request.path, response_files.read(request)
    if read.passages:
        read = _in_reading_order(read, path)
    elif read.participants:
        read = _merged(read, numbered(zip(read.texts, read.blocks or read.texts, strict=True)))
    read, answered = _with_answers(read, path)
    rows = slice(None) if answered.all() else answered  # a slice copies nothing
    means = ceilings.mean_of(list(read.values)) if read.values.ndim == 3 else read.values
    usable = _usable_channels(means[rows], read.channels, path)
    wording = _wording(request, read)
    if not (read.blocks or read.passages or request.options["independent"]):
        require_independent(read.texts, means, np.flatnonzero(usable), read.possible_blocks, path)
    scored = [read.channels[channel] for channel in np.flatnonzero(usable).tolist()]
    log.info(f"{path}: the channels are {listed([*map(excerpt, scored)], 30)}.")
    return Measurements(
        [stimulus(request, text) for text in read.texts],
        means,
        channels=read.channels,
        blocks=read.blocks,
        passages=read.passages,
        context=request.options["context"],
        covariates=_covariates(read, answered, wording["spaced"], path),
        ceilings=_ceilings(read.values[..., rows, :], read.channels, usable),
        brain=request.options["brain"],
        origins=read.origins,
        notes={**read.notes, **({"channel_names": scored} if len(scored) <= _MOST_NAMED else {})},
        **wording,
    )


TASK = responses_task(
    name="responses:",
    description="Your responses. Columns: text, one for each channel, optional participant, block, passage; or an .npz",
    load=_load,
    options=response_files.FILE_OPTIONS
    | WORDING_OPTIONS
    | {"context": 0, "independent": False, "brain": False},
    reference=lambda options: "brain" if options["brain"] else "human",
)
