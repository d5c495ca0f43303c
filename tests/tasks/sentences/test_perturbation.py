import os
import re
import subprocess
import sys
from collections import Counter
from itertools import combinations

import pytest

from align_eval._storage import digest
from align_eval.core import Request
from align_eval.tasks._english.words import content_words, words
from align_eval.tasks._sentences.perturbation import TASK, _written, rewords
from align_eval.tasks._sentences.published import stsb

# A change here changes every score: raise the task's version with it.
DIGEST = "c944e92e05ddd52cd5bfe8c3c4fdd255abf43423fa9d2d8834ba0ef369405ece"
ANCHOR = "The tall guard at the gate stopped the young driver of the van before noon."


def stimuli(seed=0):
    sentences = TASK.load(Request(options={"seed": seed}))
    return sentences, {each.name: each.perturbed or each.texts for each in sentences.conditions}


@pytest.fixture(scope="module")
def loaded():
    return stimuli()


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (ANCHOR, False),
        ("The young driver at the gate stopped the tall guard of the van before noon.", False),
        ("Before noon, the van driver, young, the gate guard, tall, stopped.", False),
        ("The tall sentry at the gate halted the young driver of the van before noon.", False),
        (f"According to several people who were standing nearby on that wet day, {ANCHOR}", False),
        ("It was still morning when the van's youthful driver was halted by a tall gatekeeper.", True),
    ],
)
def test_rewording_takes_new_words_and_new_phrasing(other, expected):
    assert rewords(ANCHOR, other) is expected


def test_every_written_pair_is_reworded_and_of_the_papers_length():
    for row in _written():
        assert rewords(row.first, row.second), row
        for text in (row.first, row.second):
            assert 18 <= len(text.split()) <= 35, text
            assert re.fullmatch(r"[A-Z].*\.", text), text


def test_the_written_anchors_are_varied():
    rows = list(_written())
    assert len({row.label for row in rows}) == 20
    assert max(Counter(tuple(words(row.first)[:2]) for row in rows).values()) <= 0.03 * len(rows)
    vocabularies = [set(content_words(row.first.lower())) for row in rows]
    assert max(len(a & b) / len(a | b) for a, b in combinations(vocabularies, 2)) < 0.3


@pytest.mark.data
def test_there_are_750_anchors_in_four_forms_with_no_repeat(loaded):
    sentences, forms = loaded
    assert list(forms) == ["intact", "paraphrase", "scrambled", "word_list"]
    assert all(condition.texts == forms["intact"] for condition in sentences.conditions)
    assert [len(form) for form in forms.values()] == [750] * 4
    assert len({text.lower() for form in forms.values() for text in form}) == 3000
    assert all(18 <= len(words(text)) <= 35 for text in [*forms["intact"], *forms["paraphrase"]])
    assert all(map(rewords, forms["intact"], forms["paraphrase"]))


@pytest.mark.data
def test_derived_forms_come_from_their_own_anchor(loaded):
    _, forms = loaded
    for anchor, scrambled, listed in zip(
        forms["intact"], forms["scrambled"], forms["word_list"], strict=True
    ):
        assert Counter(re.findall(r"\w+", scrambled)) == Counter(re.findall(r"\w+", anchor))
        assert Counter(listed.split()) < Counter(scrambled.split())
        assert not {"the", "of", "and", "was"} & set(listed.lower().split())
        assert listed.split().count("not") == scrambled.split().count("not")


@pytest.mark.data
def test_each_row_names_its_source(loaded):
    sentences, forms = loaded
    assert Counter(sentences.columns["source"]) == {"model-written": 681, "STS-B": 69}
    assert "model-written" in TASK.authorship
    rated_alike = {(row.first, row.second) for row in stsb() if float(row.label) >= 4}
    for source, *pair in zip(sentences.columns["source"], forms["intact"], forms["paraphrase"], strict=True):
        assert (tuple(pair) in rated_alike) == (source == "STS-B")


@pytest.mark.data
def test_the_stimuli_are_pinned_and_the_seed_only_reorders(loaded):
    _, forms = loaded
    assert digest(forms) == DIGEST
    _, reseeded = stimuli(seed=1)
    assert reseeded["intact"] != forms["intact"]
    assert sorted(reseeded["intact"]) == sorted(forms["intact"])
    assert set(reseeded["scrambled"]).isdisjoint(forms["scrambled"])


@pytest.mark.data
@pytest.mark.parametrize("hash_seed", ["1", "2"])
def test_the_stimuli_do_not_depend_on_the_hash_seed(hash_seed):
    script = """
from align_eval._storage import digest
from align_eval.core import Request
from align_eval.tasks._sentences.perturbation import TASK
conditions = TASK.load(Request(options=TASK.options)).conditions
print(digest({each.name: each.perturbed or each.texts for each in conditions}))
"""
    env = {**os.environ, "PYTHONHASHSEED": hash_seed}
    assert subprocess.check_output([sys.executable, "-c", script], env=env, text=True).strip() == DIGEST
