"""The built-in concept tasks, on their source data."""

import math
from functools import cache

import pytest

from align_eval.core import Request, UsageError
from align_eval.tasks._concepts import native, shani
from align_eval.tasks._sources import fetch, pinned_in

pytestmark = pytest.mark.data

TASKS = {task.name: task for task in (*shani.ENGLISH, *shani.TRANSLATED, *native.TASKS)}
TRANSLATED = [task.name for task in shani.TRANSLATED]


@cache
def load(name, **options):
    return TASKS[name].load(Request(options=TASKS[name].options | options))


def ratings(name):
    norms = load(name)
    return dict(zip(zip(norms.items, norms.categories, strict=True), norms.typicality, strict=True))


@pytest.mark.parametrize(
    ("name", "rows", "words", "categories"),
    [
        ("rosch73", 48, 48, 8),
        ("rosch75", 565, 552, 10),
        ("mccloskey78", 492, 449, 18),
        ("banks_connell", 2234, 1761, 117),
        ("schroeder_de", 824, 819, 11),
        ("izura_es", 499, 494, 5),
        ("leuven_nl", 418, 415, 15),
    ],
)
def test_sizes_are_those_described(name, rows, words, categories):
    norms = load(name)
    assert (len(norms.items), len(set(norms.items)), len(set(norms.categories))) == (rows, words, categories)
    assert TASKS[name].description.startswith(f"{words:,} ")
    assert f" in {categories} " in TASKS[name].description


@pytest.mark.parametrize(
    ("name", "category", "typical", "atypical"),
    [
        ("rosch73", "Bird", "Robin", "Bat"),
        ("rosch75", "Furniture", "chair", "telephone"),
        ("mccloskey78", "Animal", "Dog", "Car"),
        ("rosch73_ru", "птица", "малиновка", "летучая мышь"),
        ("rosch75_de", "Möbel", "Stuhl", "Telefon"),
        ("rosch75_it", "mobili", "sedia", "telefono"),
        ("mccloskey78_es", "animal", "perro", "coche"),
        ("banks_connell", "bird", "robin", "ostrich"),
        ("banks_connell", "emotion", "happy", "shy"),
        ("schroeder_de", "Obst", "Apfel", "Hagebutte"),
        ("schroeder_de", "Tier", "Kuh", "Milbe"),
        ("izura_es", "Animal", "Perro", "Calamar"),
        ("izura_es", "Mueble", "Mesa", "Váter"),
        ("leuven_nl", "vogel", "mus", "pinguïn"),
        ("leuven_nl", "gereedschap", "hamer", "stofzuiger"),
    ],
)
def test_higher_is_more_typical(name, category, typical, atypical):
    assert ratings(name)[typical, category] > ratings(name)[atypical, category]


@pytest.mark.parametrize("name", TASKS)
def test_rows_are_clean(name):
    norms = load(name)
    assert len(ratings(name)) == len(norms.items)
    assert all(
        word and word == word.strip() and "/" not in word for word in (*norms.items, *norms.categories)
    )
    for (item, category), rating in ratings(name).items():
        assert math.isnan(rating) == (item.lower() == category.lower())


@pytest.mark.parametrize("name", TASKS)
def test_spelling_rules_and_template_follow_the_language(name):
    first_word = {"_de": "Das", "_es": "La", "_it": "La", "_nl": "Het", "_ru": "Это"}.get(name[-3:], "This")
    norms = load(name)
    assert norms.readouts[None].template.split()[0] == first_word
    assert norms.keep_case == name.endswith("_de")
    assert norms.keep_last == (TASKS[name].group == "shani")


def test_banks_connell_splits_into_its_domains():
    concrete, abstract = (load("banks_connell", domain=domain) for domain in ("concrete", "abstract"))
    assert (len(concrete.items), len(set(concrete.categories))) == (1386, 67)
    assert (len(abstract.items), len(set(abstract.categories))) == (848, 50)
    assert "emotion" in abstract.categories
    with pytest.raises(UsageError, match="Did you mean abstract"):
        load("banks_connell", domain="abstrct")


def test_izura_keeps_the_first_of_two_endings():
    assert {"Palestina", "muñeca", "mono"} <= set(load("izura_es").items)


@pytest.mark.parametrize("name", TRANSLATED)
def test_a_translation_accounts_for_every_english_row(name):
    norms, english = load(name), load(name[:-3])
    sources = [word for words in norms.columns["english"] for word in words.split(", ")]
    assert sorted(sources) == sorted(item.lower() for item in english.items)
    assert len(norms.items) + norms.notes["merged_rows"] == len(english.items)
    assert len(set(norms.categories)) == len(set(english.categories))
    assert (TASKS[name].group, TASKS[name].authorship) == (f"shani{name[-3:]}", "model-translated")


def test_a_word_is_translated_in_the_sense_of_its_category():
    assert {("Fledermaus", "Vögel"), ("Schläger", "Spielzeug")} <= set(ratings("rosch75_de"))


def test_the_glossary_holds_the_words_of_the_three_tasks_and_no_others():
    rows = {(item.lower(), name.lower()) for task in shani.ENGLISH for item, name in ratings(task.name)}
    keys = set(shani.read_glossary("es"))
    assert {word for word, category in keys if not category} == {word for row in rows for word in row}
    assert {key for key in keys if key[1]} <= rows


def test_the_leuven_ceiling_agrees_with_the_files_own_standard_errors():
    import pandas as pd

    table = pd.concat(pd.read_csv(fetch(path)) for path in pinned_in("leuven_nl"))
    reliability = 1 - (table["std"] ** 2 / table["nonmissing"]).mean() / table["mean"].var()
    # That is the Pearson form, which ranks follow closely but not exactly.
    assert load("leuven_nl").ceilings["typicality_rho"].value == pytest.approx(
        math.sqrt(reliability), abs=0.01
    )
