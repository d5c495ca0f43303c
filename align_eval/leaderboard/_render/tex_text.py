"""Any text as LaTeX that pdflatex typesets. Only Chinese, Japanese and Cyrillic need a package, CJKutf8."""

import itertools
import unicodedata
from functools import lru_cache

from align_eval._text import printable

_SPELLINGS = (
    {character: f"\\{character}" for character in "&%$#_{}"}
    # These would join the \\ that ends the line before, or the character before them.
    | {character: f"{{{character}}}" for character in "[*`"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"ß": r"\ss{}", "æ": r"\ae{}", "Æ": r"\AE{}", "œ": r"\oe{}", "Œ": r"\OE{}", "\u0131": r"\i{}"}
    | {"ø": r"\o{}", "Ø": r"\O{}", "ł": r"\l{}", "Ł": r"\L{}"}
    | {"\xd7": r"$\times$", "±": r"$\pm$", "·": r"$\cdot$", "→": r"$\to$", "≤": r"$\leq$", "≥": r"$\geq$"}
    | {"\u2013": r"\textendash{}", "\u2014": r"\textemdash{}", "\u2212": "$-$"}
    | {"\u2018": "{`}", "\u2019": "'", "\u201c": "{``}", "\u201d": "''"}
)
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)
_GREEK_ACCENTS = {"\u0301": "acute", "\u0308": "ddot"}
_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi omicron pi rho varsigma sigma"
)
_GREEK += " tau upsilon phi chi psi omega"
_LIKE_LATIN = {"Alpha": "A", "Beta": "B", "Epsilon": "E", "Zeta": "Z", "Eta": "H", "Iota": "I", "Kappa": "K"}
_LIKE_LATIN |= {"Mu": "M", "Nu": "N", "Omicron": "O", "Rho": "P", "Tau": "T", "Chi": "X", "omicron": "$o$"}
"""TeX has no command for these letters."""
_SPELLINGS |= {
    chr(first + at): _LIKE_LATIN.get(name, f"$\\{name}$")
    for first, names in ((0x3B1, _GREEK), (0x391, _GREEK.title()))
    for at, name in enumerate(names.split())
    if name != "Varsigma"
}
_CJK_FONTS = {"gbsn": "gb2312", "bsmi": "big5"}
"""Each font, with the character set that it covers."""


@lru_cache(4096)
def tex_text(text: str) -> str:
    """A character that none of the fonts has is spelled as its code, as in figures."""
    runs = itertools.groupby(unicodedata.normalize("NFKC", printable(text)), _cjk_font)
    spelled = "".join(
        rf"\begin{{CJK}}{{UTF8}}{{{font}}}{''.join(run)}\end{{CJK}}"
        if font
        else "".join(_spelled(each) or tex_text(ascii(each)[1:-1]) for each in run)
        for font, run in runs
    )
    return spelled.replace("--", "-{}-").replace("--", "-{}-")


def _spelled(character: str) -> str:
    """The character in TeX's own fonts, or nothing if they lack it."""
    if character in _SPELLINGS or character.isascii():
        return _SPELLINGS.get(character, character)
    letter, *marks = list(unicodedata.normalize("NFD", character))
    spelled = _spelled(letter) if marks and set(marks) <= _ACCENTS.keys() else ""
    for mark in marks if spelled else ():
        if spelled.startswith("$"):
            spelled = f"$\\{_GREEK_ACCENTS[mark]}{{{spelled.strip('$')}}}$" if mark in _GREEK_ACCENTS else ""
        elif spelled:
            spelled = f"\\{_ACCENTS[mark]}{{{spelled}}}"
    return spelled


def _cjk_font(character: str) -> str:
    if _spelled(character):
        return ""
    return next((font for font, codec in _CJK_FONTS.items() if character.encode(codec, "ignore")), "")
