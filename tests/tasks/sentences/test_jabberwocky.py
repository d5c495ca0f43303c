"""The paper's rule audit. It reads the finished texts and the frozen tags, and none of the rules' code."""

import csv
import re
import subprocess
import sys
from collections import Counter, defaultdict

import pytest

from align_eval._storage import digest
from align_eval.core import Request
from align_eval.tasks._english.words import FUNCTION_WORDS
from align_eval.tasks._sentences import jabberwocky

pytestmark = pytest.mark.data

OPEN_CLASSES = {"NOUN", "PROPN", "VERB", "ADJ", "ADV"}


@pytest.fixture(scope="module")
def data():
    return jabberwocky.JABBERWOCKY.load(Request())


@pytest.fixture(scope="module")
def items(data):
    """One dict for each anchor: its text in every condition, and its tags."""
    with jabberwocky.ANCHORS.open() as file:
        columns = {"tags": [row["tags"].split() for row in csv.DictReader(file)]}
    columns |= {condition.name: condition.texts for condition in data.conditions}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def letters(text):
    return re.findall("[A-Za-z]+", text)


def changes(item, condition):
    """The position, old word and new word of every difference from the sentence."""
    pairs = zip(letters(item["sentence"]), letters(item[condition]), strict=True)
    return [(at, old, new) for at, (old, new) in enumerate(pairs) if old != new]


@pytest.fixture(scope="module")
def substitutes(items):
    found = defaultdict(set)
    for item in items:
        for _, old, new in changes(item, "jabberwocky"):
            found[old.lower()].add(new.lower())
    return found


def test_there_are_750_different_texts_in_each_of_seven_conditions(data):
    names = ["sentence", "word_list", "jabberwocky", "nonword_list", "noun", "verb", "adjective"]
    assert [(c.name, len(c.texts), len(set(c.texts))) for c in data.conditions] == [
        (name, 750, 750) for name in names
    ]
    assert all(condition.perturbed is None for condition in data.conditions)


def test_the_sources_are_mixed_so_that_a_limit_takes_a_fair_sample(data):
    sources = [origin.split("/")[0] for origin in data.origins]
    assert Counter(sources) == {"sick": 290, "discoeval": 255, "paws_wiki": 120, "stsb": 85}
    assert len(set(sources[:40])) == 4


def test_jabberwocky_replaces_every_content_word_and_no_other(items):
    for item in items:
        content = [
            at
            for at, (word, tag) in enumerate(zip(letters(item["sentence"]), item["tags"], strict=True))
            if tag in OPEN_CLASSES and word.lower() not in FUNCTION_WORDS and len(word) > 1
        ]
        assert [at for at, _, _ in changes(item, "jabberwocky")] == content


@pytest.mark.parametrize("condition", ["jabberwocky", "noun", "verb", "adjective"])
def test_punctuation_capitals_and_word_lengths_are_kept(items, condition):
    def outline(text):
        return re.sub("[A-Z]", "X", re.sub("[a-z]", "x", text))

    for item in items:
        assert outline(item[condition]) == outline(item["sentence"])
        assert not re.search(r"\b(a [aeiou]|an [^aeiou])", item[condition].lower())


def test_the_lists_hold_exactly_the_content_words_or_their_pseudowords_in_a_new_order(items):
    for item in items:
        _, words, pseudowords = zip(*changes(item, "jabberwocky"), strict=True)
        listed = zip(item["word_list"].split(" "), item["nonword_list"].split(" "), strict=True)
        assert sorted(listed) == sorted(zip(words, pseudowords, strict=True))
        assert item["word_list"] != " ".join(words)


@pytest.mark.parametrize(
    ("condition", "tags"), [("noun", {"NOUN", "PROPN"}), ("verb", {"VERB"}), ("adjective", {"ADJ"})]
)
def test_a_graded_condition_replaces_one_word_of_its_class_as_jabberwocky_does(items, condition, tags):
    for item in items:
        [change] = changes(item, condition)
        assert item["tags"][change[0]] in tags
        assert change in changes(item, "jabberwocky")


def test_words_and_pseudowords_pair_off_one_to_one(substitutes):
    assert all(len(pseudowords) == 1 for pseudowords in substitutes.values())
    assert len(set.union(*substitutes.values())) == len(substitutes)


def test_regular_inflections_are_kept(items):
    for item in items:
        for at, old, new in changes(item, "jabberwocky"):
            if item["tags"][at] == "VERB" and (ending := re.search("[aeiouy].*(ing|ed)$", old)):
                assert new.endswith(ending[1])
            if item["tags"][at] == "NOUN" and re.search("[aeiouy].*[^sui]s$", old):
                assert new.endswith("s")


def test_no_pseudoword_is_a_real_word_or_holds_a_profanity(items, substitutes):
    from align_eval.tasks._build.pseudowords import LEXICON, PROFANITIES

    pseudowords = set.union(*substitutes.values())
    real = {line.split("\t")[0] for line in LEXICON.fetch().read_text("utf-8").splitlines()}
    real |= {word for item in items for word in letters(item["sentence"].lower())}
    assert not pseudowords & real
    assert not [profanity for profanity in PROFANITIES if profanity in "|".join(pseudowords)]


def test_the_stimuli_have_not_changed(data):
    """If they must, raise the task's version too."""
    found = digest([condition.texts for condition in data.conditions])
    assert (jabberwocky.JABBERWOCKY.version, found) == (
        1,
        "22d5e6780687e2bb8c4776a6eebe6bca2cc41fc0ea4222bc31880948b83fc175",
    )


def test_loading_needs_neither_wuggy_nor_a_tagger():
    script = (
        "import sys; sys.modules.update(dict.fromkeys(['spacy', 'wuggy', 'wordfreq', 'better_profanity']));"
        "from align_eval.core import Request; from align_eval.tasks._sentences.jabberwocky import JABBERWOCKY as TASK;"
        "print(len(TASK.load(Request()).origins))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "750"
