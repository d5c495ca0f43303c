"""The two classes that are expanded from templates. test_equivalence.py checks sizes and rule filters."""

import csv
import re
from pathlib import Path

import pytest

from align_eval._storage import digest
from align_eval.tasks._english.words import content_words, words
from align_eval.tasks._sentences import slots
from align_eval.tasks._sentences.equivalence import entity_groups, syntactic_groups

TEMPLATES = {"syntactic": "equiv_syntactic_frames.txt", "entity": "equiv_entity_schemas.txt"}
both = pytest.mark.parametrize("kind", TEMPLATES)


@pytest.fixture(scope="module")
def groups():
    return {"syntactic": syntactic_groups(), "entity": entity_groups()}


def templates(kind):
    return [line for line in slots._read(TEMPLATES[kind]).splitlines() if line]


@pytest.mark.parametrize(
    ("kind", "pinned"), [("syntactic", "d833676c3eb877a6"), ("entity", "a1813b559e5f5cf0")]
)
def test_the_stimuli_are_pinned(groups, kind, pinned):
    """Published scores rest on these texts, so a change to them needs a new task version and audit."""
    assert digest(groups[kind])[:16] == pinned


@both
def test_seeds_differ_in_more_than_the_names_of_their_slots(kind):
    assert len({re.sub(r"\{\w+", "{", template) for template in templates(kind)}) == 150


@both
def test_no_sentence_occurs_twice_or_holds_markup(groups, kind):
    texts = [text for anchor, neighbours in groups[kind] for text in (anchor, *neighbours)]
    assert len(set(texts)) == 150 * 51
    assert not set("".join(texts)) & set("{}/|;:")


def test_entity_neighbours_share_only_the_relation_with_the_anchor(groups):
    for template, (anchor, neighbours) in zip(templates("entity"), groups["entity"], strict=True):
        relation = set(words(re.sub(r"\{.*?\}('s)?", "", template.lower())))
        for text in neighbours:
            shared = set(content_words(anchor.lower())) & set(words(text.lower()))
            assert shared == set(content_words(" ".join(relation)))


@both
def test_the_audit_is_of_the_current_stimuli_and_passes(groups, kind):
    path = Path(__file__).parents[3] / f"docs/audits/equiv_{kind}.tsv"
    rows = list(csv.DictReader(path.read_text(encoding="utf-8").splitlines(), delimiter="\t"))
    assert len(rows) == 100
    assert all(row["neighbour"] in dict(groups[kind])[row["anchor"]] for row in rows)
    assert sum(row["pass"] == "yes" for row in rows) >= 95


@pytest.mark.parametrize(
    ("cell", "forms"),
    [
        ("chop", "chopped chopped chopping chops"),
        ("tie", "tied tied tying ties"),
        ("hurry", "hurried hurried hurrying hurries"),
        ("fix", "fixed fixed fixing fixes"),
        ("tiptoe", "tiptoed tiptoed tiptoeing tiptoes"),
        ("swim/swam/swum", "swam swum swimming swims"),
        ("flee/fled", "fled fled fleeing flees"),
        ("pedal/pedalled", "pedalled pedalled pedalling pedals"),
    ],
)
def test_verbs_are_inflected(cell, forms):
    assert [slots.inflect(cell, form) for form in ("ed", "en", "ing", "s")] == forms.split()


def test_nouns_are_inflected():
    plurals = [slots.inflect(cell, "pl") for cell in ("ruby", "key", "peach", "mouse//mice")]
    assert plurals == ["rubies", "keys", "peaches", "mice"]
