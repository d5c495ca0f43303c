"""Gives each model one colour, which every figure and the page use."""

import colorsys
import itertools
from collections.abc import Iterator, Mapping

from align_eval._results import Record

DISTINCT = (
    *("#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd", "#8c564b", "#e377c2", "#bcbd22", "#17becf"),
    *("#393b9c", "#e7b416", "#006d5b", "#a3195b", "#7fb2f0", "#fa8e84", "#7ed06f", "#c5a0e8", "#b5813c"),
)
OTHERS = ("#4f9d8f", "#c77d00", "#14213d", "#9e2a2b", "#6d597a", "#588157", "#3d7ea6")
"""These colours are for series that belong to no single model."""
GREYS = ("#9e9e9e", "#5c5c5c", "#c2c2c2")
_GOLDEN = (5**0.5 - 1) / 2


def colours(models: Mapping[str, Record]) -> dict[str, str]:
    """The first models get the most distinct colours, and controls are grey."""
    hues, greys = itertools.chain(DISTINCT, _further_colours()), itertools.cycle(GREYS)
    return {model: next(greys if record.is_control else hues) for model, record in models.items()}


def _further_colours() -> Iterator[str]:
    for n in itertools.count():
        shades = colorsys.hls_to_rgb(n * _GOLDEN % 1, (0.36, 0.48, 0.6)[n % 3], 0.6)
        yield "#" + bytes(round(255 * shade) for shade in shades).hex()
