"""The splitter, and the built-in tasks that need no Hub: web, control and starter."""

import csv
import hashlib
from collections import Counter

import pytest

from align_eval._storage import digest
from align_eval.core import AlignEvalError, Request
from align_eval.tasks import align_eval_tasks
from align_eval.tasks._english.splitter import sentences

TASKS = {task.name: task for task in align_eval_tasks()}


def load(name):
    return TASKS[name].load(Request(options=TASKS[name].options))


@pytest.mark.parametrize(
    "expected",
    [
        ["The first one ends here.", "Does the second end here?", "The third one does too!"],
        ["We met Dr. Ames and J. Brown there.", "They had joined the U.S. Navy early."],
        ['She said, "Do not wait up."', "“Nobody will,” he told her.", "(It cost 3.50 in all.)"],
        ["Some would go, but I can't.", "The rest of them stayed, etc. and so on."],
    ],
)
def test_running_text_is_split_where_sentences_end(expected):
    assert list(sentences([" ".join(expected)])) == expected


def test_only_whole_sentences_of_5_to_60_words_are_kept():
    sized = {n: "Go" + " on" * (n - 1) + "." for n in (4, 5, 60, 61)}
    others = [
        "no capital starts this one.",
        "A heading with no end mark",
        "Broken across two\nlines of the page.",
    ]
    assert list(sentences([*sized.values(), *others])) == [sized[5], sized[60]]


def test_sentences_that_differ_only_in_spacing_or_unicode_form_are_one():
    forms = ["The cafe\u0301 shuts at\u00a0 six.", "  The café shuts at six.\r\n"]
    assert list(sentences(forms)) == ["The café shuts at six."]


@pytest.mark.data
def test_the_web_sentences_never_change_within_a_version():
    texts = load("nwrsa_web").conditions[0].texts
    assert len(set(texts)) == len(texts) == 10_000
    assert (TASKS["nwrsa_web"].version, digest(texts)[:16]) == (1, "92cd4f07fa715335")


@pytest.fixture
def control_file(tmp_path, monkeypatch):
    """Made-up sentences in the layout of the published file."""
    monkeypatch.setenv("ALIGN_EVAL_DATA_DIR", str(tmp_path))
    path = tmp_path / "tuckute" / "tuckute_averaged.csv"
    path.parent.mkdir()
    rows = [(f'"Line {i:04}," said {code}.', i / 1000, code) for i, code in enumerate("BBDS" * 500)]
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("Sentence", "EffectSize", "cond"), *rows])
    return path


def test_control_has_every_sentence_and_control_t_the_baseline(control_file):
    control, baseline = load("nwrsa_control"), load("nwrsa_control_t")
    texts = control.conditions[0].texts
    assert sorted(texts) == [f'"Line {i:04}," said {code}.' for i, code in enumerate("BBDS" * 500)] != texts
    assert baseline.conditions[0].texts == [text for text in texts if text.endswith("B.")]
    assert [name[0].upper() for name in control.columns["set"]] == [text[-2] for text in texts]
    assert hashlib.sha256(control_file.read_bytes()).hexdigest() in control.notes["source"]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[: len(data) // 2],
        lambda data: data.replace(b",D", b",B", 1),
        lambda data: b"<html>\nPlease sign in\n</html>",
        lambda data: b"\xff" + data,
    ],
)
def test_a_control_file_of_another_shape_is_refused(control_file, damage):
    control_file.write_bytes(damage(control_file.read_bytes()))
    with pytest.raises(AlignEvalError, match=r"2,000 rows.*Replace it with https://"):
        load("nwrsa_control_t")


def test_the_starter_suite_is_marked_as_a_models_work():
    marks = {name: task.authorship for name, task in TASKS.items() if task.group == "starter"}
    assert marks == {"starter_concepts": "model-labelled", "starter_sentences": "model-written"}


def test_the_starter_suite_has_its_stated_size_and_direction():
    norms, texts = load("starter_concepts"), load("starter_sentences").conditions[0].texts
    assert len(set(norms.items)) == 240
    assert list(Counter(norms.categories).values()) == [20] * 12
    rating = dict(zip(norms.items, norms.typicality, strict=True))
    assert rating["sparrow"] > rating["penguin"]
    assert len(set(texts)) == len(texts) == 300
