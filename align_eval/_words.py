"""The words of a text, in any script."""

import regex

# These scripts put no space between words. As in Unicode's own rules (UAX 29), each letter counts as one.
_UNSPACED = r"[\p{L}&&[\p{Han}\p{Hiragana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]]"
_LETTER = rf"[[\p{{L}}\p{{N}}_]--{_UNSPACED}]"
_MARKS = r"[\p{M}\u200c\u200d]*"  # vowel signs, accents and joiners belong to the letter before them
_RUN = f"(?:{_LETTER}{_MARKS})+"
_WORD = regex.compile(f"{_UNSPACED}{_MARKS}|{_RUN}(?:['’]{_RUN})*", regex.V1)


def words(text: str) -> list[str]:
    return _WORD.findall(text)
