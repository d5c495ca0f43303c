import os
import re
import subprocess
import sys
from collections import Counter
from functools import cache

import pytest
from sklearn.feature_extraction.text import CountVectorizer

from align_eval._storage import digest
from align_eval.core import Request
from align_eval.tasks._sentences.counterfactual import TASKS
from align_eval.tasks._sentences.published import sick

pytestmark = pytest.mark.data

BY_NAME = {task.name: task for task in TASKS}
# A change here changes every score: raise the task's version with it.
DIGESTS = {
    "cf_hierarchy": "c3489cb0218125ca1ea3f1572650a677943bdb0adc16a5541e93b4e08d50d08d",
    "cf_event_roles": "41295c207467c18f52c085ceeb4c2a0260edeb547ccbca9a35635fd81ca64eff",
    "cf_logical_scope": "2dfe1fb07736a94d82c7841f880d88b343d5f8ae3a34c8771695b3843e0e9dc0",
    "cf_discourse": "6a68b28896b5a7028246aeab0355e1de228857769fac3fade0a3fa51b7d0fd64",
}
NEGATED = re.compile(r"(?i)\b(no|not|nobody|none|nothing|without)\b|n't")


@cache
def load(name, **options):
    task = BY_NAME[name]
    return task.load(Request(options={**task.options, **options}))


def sides(name, **options):
    condition = load(name, **options).conditions[1]
    return list(zip(condition.texts, condition.perturbed, strict=True))


def bag(text):
    return Counter(re.findall(r"\w+", text.lower()))


@pytest.mark.parametrize("name", BY_NAME)
def test_the_stimuli_are_pinned_and_the_seed_changes_them(name):
    assert digest(sides(name)) == DIGESTS[name]
    assert sides(name, seed=1)[:50] != sides(name)[:50]


@pytest.mark.parametrize("hash_seed", ["1", "2"])
def test_the_stimuli_do_not_depend_on_the_hash_seed(hash_seed):
    script = """
from align_eval._storage import digest
from align_eval.core import Request
from align_eval.tasks._sentences.counterfactual import TASKS
for task in TASKS:
    condition = task.load(Request(options=task.options)).conditions[1]
    print(digest(list(zip(condition.texts, condition.perturbed))))
"""
    env = {**os.environ, "PYTHONHASHSEED": hash_seed}
    printed = subprocess.check_output([sys.executable, "-c", script], env=env, text=True)
    assert printed.split() == list(DIGESTS.values())


@pytest.mark.parametrize("name", ["cf_logical_scope", "cf_discourse"])
def test_a_sampled_set_has_750_pairs_and_repeats_no_sentence(name):
    assert len(sides(name)) == 750
    assert len({text.lower() for pair in sides(name) for text in pair}) == 1500


def test_hierarchy_has_every_distinct_pair_of_its_source():
    assert len(set(load("cf_hierarchy").origins)) == len(sides("cf_hierarchy")) == 744
    assert all(intact != perturbed for intact, perturbed in sides("cf_hierarchy"))


@pytest.mark.parametrize("name", BY_NAME)
def test_sentences_read_as_written_text(name):
    for pair in sides(name):
        for text in pair:
            assert text[0].isupper() or text[0].isdigit() or text[0] == "(", text
            assert text[-1] in ".!?)", text
            assert not re.search(r" [,.;:!?)%](?!\d)| n't| 's\b|\( |``|  |[,:]\.", text), text


@pytest.mark.parametrize("name", BY_NAME)
def test_the_reported_word_overlap_agrees_with_another_tokeniser(name):
    split = CountVectorizer(token_pattern=r"[\w'-]+").build_analyzer()
    sets = [(set(split(intact)), set(split(perturbed))) for intact, perturbed in sides(name)]
    expected = sum(len(a & b) / len(a | b) for a, b in sets) / len(sets)
    assert load(name).notes["word_overlap"] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("name", ["cf_event_roles", "cf_discourse"])
def test_a_reordering_keeps_every_word(name):
    assert all(bag(intact) == bag(perturbed) for intact, perturbed in sides(name))


def test_every_event_swaps_its_subject_and_object():
    assert len({text for pair in sides("cf_event_roles") for text in pair}) == 600
    for intact, perturbed in sides("cf_event_roles"):
        assert perturbed == re.sub(r"The (\w+) (\w+) the (\w+)\.", r"The \3 \2 the \1.", intact) != intact


def test_discourse_swaps_two_whole_sentences():
    for intact, perturbed in sides("cf_discourse"):
        cut = f"{intact} {intact}".index(perturbed)
        assert intact[cut - 2 : cut] in (". ", "! ", "? ")


def test_logical_scope_keeps_the_order_of_the_file():
    rows = {row.origin: row for row in sick()}
    for origin, pair in zip(load("cf_logical_scope").origins, sides("cf_logical_scope"), strict=True):
        assert rows[origin].label == "CONTRADICTION"
        assert [bag(text) for text in pair] == [bag(rows[origin].first), bag(rows[origin].second)]


def test_affirmative_first_turns_the_same_pairs_round():
    in_file_order, turned = sides("cf_logical_scope"), sides("cf_logical_scope", affirmative_first=True)
    assert [set(pair) for pair in turned] == [set(pair) for pair in in_file_order]
    assert sum(bool(NEGATED.search(intact)) for intact, _ in in_file_order) > 300
    assert not any(NEGATED.search(intact) for intact, _ in turned)
