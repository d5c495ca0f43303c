"""Missing values: how they are spelled, the codes that a user names, and the numbers that look like codes."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from align_eval.core import Array
from align_eval.tasks._user.grid import NUMBER, fold

MISSING = ("", ".", "na", "<na>", "n/a", "#n/a", "nan", "null", "#null!", "none")

_CODE = re.compile(r"-1|-?9|-?(9+[789]|6{2,}|7{2,}|8{2,})")
_FAR = 1.9
"""A code lies so many times further from 0 than any value on its side, as -99 does on a scale of -50 to 50."""


class Missing:
    """The option `missing`: one code or several. Among them, `none` says that no other number is a code."""

    def __init__(self, option: Any) -> None:
        codes = option if isinstance(option, list | tuple) else [] if option is None else [option]
        self._texts = {fold(part).replace("−", "-") for code in codes for part in str(code).split(",")}
        self.numbers = [float(text) for text in self._texts if NUMBER.fullmatch(text)]

    def __contains__(self, cell: str) -> bool:
        text = cell if NUMBER.fullmatch(cell) else fold(cell).replace("−", "-")
        if NUMBER.fullmatch(text):
            return float(text.replace(",", ".")) in self.numbers
        return text in MISSING or text in self._texts

    def unnamed(self, values: Array) -> list[float]:
        """The numbers that are usual as codes, and lie off the scale of the other values."""
        return [] if "none" in self._texts else [*_off_scale(values, -1), *_off_scale(values, 1)]

    def advice(self, codes: list[float]) -> str:
        named = ",".join([*sorted(self._texts - {""}), ""])
        return (
            "looks like a code for a missing value. If it is, set --task-arg "
            f"missing={named}{','.join(f'{code:.0f}' for code in codes)}; if it is a true value, missing={named}none"
        )


def _off_scale(values: Array, side: int) -> Iterator[float]:
    """Walks inward from the highest value, or the lowest, past all that are usual as codes."""
    outward, passed = side * values, []
    edge = np.max(outward, where=np.isfinite(outward), initial=-np.inf)
    while edge > 0 and _CODE.fullmatch(f"{side * edge:.12g}"):
        passed.append(float(side * edge))
        edge = np.max(outward, where=outward < edge, initial=-np.inf)
    for code in passed if np.isfinite(edge) else ():
        if code == 9:  # a true value too, unless it recurs above a scale that ends at 5, 6 or 7
            off = edge <= 7 and np.sum(values == 9) >= 3 and np.isin(range(1, 6), values).all()
        elif code == -1:  # likewise, unless it is the only negative one on a scale that goes well beyond 1
            off = edge <= 0 and np.nanmax(values) >= 4
        else:
            off = abs(code) > _FAR * edge
        if off:
            yield code
