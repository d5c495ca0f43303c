"""Fonts for the characters that matplotlib's own lacks, such as those of Chinese and Japanese names."""

import logging
from contextlib import suppress
from functools import cache

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

log = logging.getLogger("align_eval")

DEFAULT = "DejaVu Sans"


@cache
def fonts_for(characters: frozenset[str]) -> tuple[list[str], frozenset[str]]:
    """The families to draw them in, and the characters that no installed font has."""
    families, lacking = [DEFAULT], _lacking(characters, font_manager.findfont(DEFAULT))
    # matplotlib's list of fonts is cached, and would miss one that was installed on our advice.
    installed = font_manager.findSystemFonts() if lacking else []
    for path in sorted(
        installed, key=lambda path: ("bold" in path.lower(), "sans" not in path.lower(), path)
    ):
        with suppress(
            OSError, RuntimeError, ValueError
        ):  # not every font file is one that FreeType can scale
            if lacking and (rest := _lacking(lacking, path)) != lacking:
                font_manager.fontManager.addfont(path)
                families.append(FT2Font(path).family_name)
                lacking = rest
    if lacking:
        log.warning(
            "No installed font has %s, so figures spell them as codes. Install one, such as Noto Sans CJK.",
            "".join(sorted(lacking))[:20],
        )
    return families, lacking


def _lacking(characters: frozenset[str], path: str) -> frozenset[str]:
    font = FT2Font(path)
    return frozenset(c for c in characters if not (font.scalable and font.get_char_index(ord(c))))
