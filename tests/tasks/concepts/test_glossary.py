import re
import unicodedata

import pytest

from align_eval.core import Norms
from align_eval.tasks._concepts.shani import read_glossary, translate
from align_eval.tasks._sources import EMBEDDED


def test_keys_are_lower_case_sorted_and_listed_once():
    rows = [line.split("\t") for line in (EMBEDDED / "glossary.tsv").read_text("utf-8").splitlines()[1:]]
    assert {len(row) for row in rows} == {6}
    keys = [(row[0], row[1]) for row in rows]
    assert keys == sorted({(word.lower(), category.lower()) for word, category in keys})


@pytest.mark.parametrize(
    ("language", "letters"),
    [("es", "a-záéíóúüñ"), ("de", "a-zäöüß"), ("it", "a-zàèéìòù'"), ("ru", "а-яё")],
)
def test_every_translation_is_in_its_languages_alphabet(language, letters):
    for word in read_glossary(language).values():
        assert re.fullmatch(f"[{letters}]+([ -][{letters}]+)*", word.lower()), word
        assert unicodedata.is_normalized("NFC", word)


def test_german_nouns_are_capitalised():
    assert [word for word in read_glossary("de").values() if not word.split()[-1][0].isupper()] == []


@pytest.mark.parametrize(
    ("language", "names"), [("es", {"Honda", "Monopoly"}), ("it", {"Honda", "Monopoli"}), ("ru", set())]
)
def test_other_languages_capitalise_only_names(language, names):
    assert {word for word in read_glossary(language).values() if word[0].isupper()} == names


def test_words_that_collapse_are_merged_within_a_category_and_counted():
    english = Norms(
        ["Dove", "pigeon", "file", "lime", "Owl"], ["Bird", "Bird", "Tool", "Fruit", "Bird"], [1, 4, 5, 6, 7]
    )
    spanish = translate(english, read_glossary("es") | {("tool", ""): "herramienta"})
    assert spanish.items == ["paloma", "lima", "lima", "búho"]
    assert spanish.categories == ["ave", "herramienta", "fruta", "ave"]
    assert spanish.typicality == [2.5, 5, 6, 7]
    assert spanish.columns == {"english": ["dove, pigeon", "file", "lime", "owl"]}
    assert spanish.notes == {"merged_rows": 1, "shared_translations": 2}
