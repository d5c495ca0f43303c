"""Which columns of a file of responses are channels, and which are only bookkeeping."""

import logging
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

import numpy as np

from align_eval.core import Array, Request, UsageError
from align_eval.tasks._user.grid import excerpt, fold, listed

_COUNTED = "row|item|trial|order|run|session|list|subj|subject|participant|stim|stimulus|sentence|word"
_BOOKKEEPING = re.compile(
    rf"unnamed: \d+|\.+\d+|(.*[ _.])?id|({_COUNTED})?[ _.]?(id|index|idx|onset)"
    rf"|({_COUNTED})([ _.]?(no|nr|num|number|order|position))?"
)
_TIMING = re.compile(r"(.*[ _.])?(onset|offset|timestamp|index|order|position)([ _.].*)?")
_ENOUGH = 20
"""In fewer rows, a measurement can rise steadily or be evenly spread by chance."""
SURFACE = "surface"
"""In the option `covariates`, it stands for those of surface form."""

log = logging.getLogger("align_eval")


def covariates(request: Request, names: Sequence[str]) -> tuple[list[str], bool]:
    """The columns that the option names, and whether it names surface form. A column of that name comes first."""
    patterns = request.options["covariates"].split(",")
    keywords = set() if SURFACE in map(fold, names) else {p for p in patterns if fold(p) == SURFACE}
    chosen = named(",".join(p for p in patterns if p not in keywords), names, "covariate")
    if chosen:
        log.info(f"{request.path}: the covariates are {listed([*map(excerpt, chosen)], 30)}.")
    return chosen, bool(keywords)


def named(option: str, names: Sequence[str], kind: str = "channel") -> list[str]:
    """The columns that an option such as `channels` names, by name or pattern."""
    chosen = set()
    for pattern in filter(None, map(fold, option.split(","))):
        matches = [name for name in names if fold(name) == pattern or fnmatchcase(fold(name), pattern)]
        if not matches:
            raise UsageError.unknown(kind, pattern, names[:200])
        chosen.update(matches)
    return [name for name in names if name in chosen]


def has_bookkeeping_name(name: str) -> bool:
    return bool(_BOOKKEEPING.fullmatch(fold(name)))


def counts_rows(name: str, values: Array, texts: int) -> bool:
    """Whether it numbers the rows or the texts. R calls the rows' names X, and a filter leaves gaps in them."""
    distinct = np.unique(values)
    if not _is_whole(distinct) or len(distinct) < max(texts, 1):
        return False
    unbroken = distinct[0] in (0, 1) and np.ptp(distinct) + 1 == len(distinct)
    return bool(unbroken or re.fullmatch(r"X(\.\d+)?", name))


def require_alike(
    columns: Mapping[str, Array], texts: Sequence[str], participants: Sequence[str], path: str
) -> None:
    """Refuse to take several columns as channels unasked, unless they all look like one kind of measurement."""
    varying = {name: values for name, values in columns.items() if len(np.unique(_given(values))) > 1}
    if len(varying) < 2 or len({re.sub(r"\d+", "0", fold(name)) for name in varying}) == 1:
        return
    stems = {name: re.split(r"[\d _.]", fold(name))[0] for name in varying}
    sharing = Counter(stems.values())
    spreads = {name: np.nanstd(values) for name, values in varying.items()}
    usual_spread = sorted(spreads.values())[(len(spreads) - 1) // 2]
    fractions = not all(_is_whole(_given(values)) for values in varying.values())

    def doubt(name: str, values: Array) -> str:
        given = _given(values)
        signs = {
            "is named like bookkeeping": _TIMING.fullmatch(fold(name)),
            "runs with the order of the rows": _is_steady(given),
            "has each of its values equally often": _is_balanced(given),
            "is the same for every participant": participants and _is_fixed_by(texts, values),
            "has one value for each participant": participants and _is_fixed_by(participants, values),
            "has only whole numbers": fractions and _is_whole(given),
            "is on another scale than the rest": not 0.1 <= spreads[name] / usual_spread <= 10,
            "is named unlike the rest": sharing[stems[name]] == 1 and 2 * max(sharing.values()) > len(stems),
        }
        return next((sign for sign, shown in signs.items() if shown), "")

    if doubts := [f"{excerpt(name)} {sign}" for name in varying if (sign := doubt(name, varying[name]))]:
        raise UsageError(
            f"{path}: some columns of numbers may not be responses: {listed(doubts, 10)}. Name the channels with "
            f"--task-arg channels=A,B, from {listed([*map(excerpt, columns)], 20)}; or take them all with channels=all."
        )


def _given(values: Array) -> Array:
    return values[~np.isnan(values)]


def _is_whole(values: Array) -> bool:
    return bool((values == np.rint(values)).all())


def _is_steady(values: Array) -> bool:
    """Whether it nearly always rises, or falls, as a clock does that starts again in each run."""
    steps = np.sign(np.diff(values))
    changes = int(np.count_nonzero(steps))
    return changes >= _ENOUGH and abs(float(steps.sum())) >= 0.6 * changes


def _is_balanced(values: Array) -> bool:
    """Whether its values are evenly spaced and equally frequent, as a design's levels or a schedule's times are."""
    levels, counts = np.unique(values, return_counts=True)
    even = np.allclose(np.diff(levels), levels[1] - levels[0], rtol=0.01, atol=0)
    return bool(len(values) >= _ENOUGH and not np.ptp(counts) and even)


def _is_fixed_by(labels: Sequence[str], values: Array) -> bool:
    seen = [
        (label, value) for label, value in zip(labels, values.tolist(), strict=True) if not np.isnan(value)
    ]
    return len(set(seen)) == len({label for label, _ in seen}) <= len(seen) / 2
