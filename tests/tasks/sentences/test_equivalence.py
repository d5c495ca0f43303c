import csv
import functools
import hashlib
import json
from collections import Counter
from itertools import combinations
from pathlib import Path

import pytest
from sklearn.feature_extraction.text import CountVectorizer

from align_eval.core import Request
from align_eval.tasks._sentences.equivalence import TASKS, choose
from align_eval.tasks._sentences.equivalence_rules import violations

SOURCED = ("discourse", "task")
DIGESTS = {
    "semantic": "abbaed5798018c2e",
    "discourse": "e7219c797d79a29c",
    "task": "c36af5146e6c59d5",
}


def each(kinds):
    cases = [pytest.param(kind, marks=[pytest.mark.data] if kind in SOURCED else []) for kind in kinds]
    return pytest.mark.parametrize("kind", cases)


every_class = each([task.name.removeprefix("equiv_") for task in TASKS])


@functools.cache
def groups(kind):
    """Each anchor's neighbours, as the harness gets them."""
    (task,) = (task for task in TASKS if task.name == f"equiv_{kind}")
    neighbours, anchors = task.load(Request()).conditions
    by_name = {}
    for name, text in zip(neighbours.groups, neighbours.texts, strict=True):
        by_name.setdefault(name, []).append(text)
    assert list(by_name) == list(anchors.texts)
    return by_name


@every_class
def test_every_group_is_full(kind):
    sizes = {"semantic": {20: 40}, "discourse": {40: 150}}.get(kind, {50: 150})
    assert Counter(map(len, groups(kind).values())) == sizes


@every_class
def test_every_group_passes_the_rule_filters(kind):
    assert [found for group in groups(kind).items() if (found := violations(kind, *group))] == []


@each(DIGESTS)
def test_the_stimuli_are_pinned(kind):
    """Published scores rest on these texts, so a change to them needs a new task version."""
    assert hashlib.sha256(json.dumps(groups(kind)).encode()).hexdigest()[:16] == DIGESTS[kind]


def test_semantic_neighbours_share_few_words():
    split = CountVectorizer(token_pattern=r"[\w'-]+").build_analyzer()
    overlaps = [
        len(a & b) / len(a | b)
        for anchor, neighbours in groups("semantic").items()
        for a, b in combinations([set(split(text)) for text in (anchor, *neighbours)], 2)
    ]
    assert max(overlaps) <= 0.5
    assert sum(overlaps) / len(overlaps) == pytest.approx(0.12, abs=0.005)


def test_the_audit_is_of_the_current_stimuli_and_passes():
    path = Path(__file__).parents[3] / "docs/audits/equiv_semantic.tsv"
    rows = list(csv.DictReader(path.read_text(encoding="utf-8").splitlines(), delimiter="\t"))
    assert len(rows) == 100
    assert all(row["neighbour"] in groups("semantic")[row["anchor"]] for row in rows)
    assert sum(row["pass"] == "yes" for row in rows) >= 95


ANCHOR = "The old ferry left the harbour."
VARIED = [f"Guest number {n} sat down quietly." for n in range(12)]
SAME_START = [f"One of the {n} guests sat down." for n in range(9)]


@pytest.mark.parametrize(
    ("kind", "anchor", "neighbours", "complaint"),
    [
        ("semantic", "The ferry left early.", VARIED, "has 4 words"),
        ("task", ANCHOR, [*VARIED, "go away"], "has 2 words"),
        ("entity", ANCHOR, [*VARIED, "far " * 31], "has 31 words"),
        ("entity", "Старый паром вышел из гавани.", VARIED, "Latin alphabet"),
        ("entity", ANCHOR, [*VARIED, "guest number 3, sat down quietly"], "occurs 2 times"),
        ("entity", ANCHOR, [*VARIED, "the old ferry left the harbour!"], "repeats the anchor"),
        *[(kind, ANCHOR, VARIED[:11], "only 11 three-word openings") for kind in ("semantic", *SOURCED)],
        ("semantic", ANCHOR, VARIED + SAME_START, "9 neighbours open with 'one of the'"),
        ("syntactic", ANCHOR, ["Old dogs crossed the road."], "anchor's word 'old'"),
    ],
)
def test_each_violation_is_caught(kind, anchor, neighbours, complaint):
    (found,) = violations(kind, anchor, neighbours)
    assert complaint in found


@pytest.mark.parametrize(
    ("kind", "neighbours"),
    [
        ("semantic", VARIED[:11] + SAME_START[:8]),
        ("semantic", [*VARIED, "The naïve old ferryman left.", "far " * 30]),
        ("syntactic", SAME_START),
        ("entity", [*SAME_START, "The old tanker left the harbour."]),
    ],
)
def test_a_group_at_the_limits_passes(kind, neighbours):
    assert violations(kind, ANCHOR, neighbours) == []


def test_choosing_skips_unfit_texts_and_pools_that_are_too_small():
    pool = [*VARIED, *SAME_START, VARIED[0].upper(), "No."]  # 12 + 8 of them can stand together
    ((anchor, neighbours),) = choose("task", {"enough": pool, "too few": pool[1:-2]}, size=19)
    assert {text.lower() for text in (anchor, *neighbours)} > {text.lower() for text in VARIED}
    assert len(neighbours) == 19
    assert violations("task", anchor, neighbours) == []


def test_pools_with_the_same_texts_get_different_anchors():
    pool = VARIED + SAME_START[:2]
    anchors = [anchor for anchor, _ in choose("task", dict.fromkeys("abcdefghij", pool), size=13)]
    assert len(set(anchors)) == 10
