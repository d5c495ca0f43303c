from pathlib import Path

import numpy as np
import oracles
import pytest
from running import cli, norms, npz, one, sentences, table
from scipy.spatial.distance import cdist

from align_eval import compare, evaluate, hookimpl
from align_eval.core import Suite

pytestmark = pytest.mark.slow

COLUMNS, WORDS, VECTORS = norms(n=120, k=8, width=32, noise=1.3)
TEXTS, GROUPS = sentences(60), [f"topic{i // 10}" for i in range(60)]


def on_words(name, vectors, words=WORDS, **options):
    usual = {"metrics": "ami,typicality_rho", "resamples": 0, "log_samples": True}
    return evaluate(
        npz(f"{name}.npz", words, vectors), f"concepts:{table('words.csv', **COLUMNS)}", **usual | options
    )


def scrambled(category, vectors=VECTORS):
    """Each of its words' vectors has its dimensions in an order of its own."""
    vectors = vectors.copy()
    vectors[category:120:8] = np.random.default_rng(category).permuted(vectors[category:120:8], axis=1)
    return vectors


def names(comparison, title):
    [rows] = [rows for heading, rows in comparison.explanation if f": {title}" in heading]
    return [row[0] for row in rows[1:]]


@pytest.mark.parametrize("category", [0, 3, 7])
def test_the_scrambled_category_is_named_first(category):
    comparison = compare(on_words("old", VECTORS), on_words("new", scrambled(category)), explain=True)
    text = str(comparison)
    assert text[text.index("kind") :].startswith(f"kind{category}")
    assert names(comparison, "items")[0].endswith(f"(kind{category})")


def test_the_command_names_the_layer_too_and_writes_it_all_as_markdown():
    on_words("old", np.stack([VECTORS] * 4), output_path="old")
    on_words("new", np.stack([VECTORS, scrambled(3), VECTORS, VECTORS]), output_path="new")
    comparison = compare("old", "new", explain=True)
    assert (set(names(comparison, "layers")), names(comparison, "categories")[0]) == ({"1"}, "kind3")
    assert "kind3" in cli("compare", "old", "new", "--explain", "--markdown", "gate.md").stdout
    assert "\n| kind3 | " in Path("gate.md").read_text()
    assert "kind3" not in cli("compare", "old", "new").stdout


def test_what_was_lost_comes_before_what_fell():
    rows = [i for i in range(128) if i % 8 != 5 or i >= 120]
    new = on_words("new", scrambled(2)[rows], [WORDS[i] for i in rows])
    assert list(dict.fromkeys(names(compare(on_words("old", VECTORS), new, explain=True), "categories")))[
        :2
    ] == ["kind5", "kind2"]


def test_it_says_when_per_item_results_are_missing_or_nothing_moved():
    old = on_words("old", VECTORS)
    text = str(compare(old, on_words("new", scrambled(0), log_samples=False), explain=True))
    assert "missing from NEW. Run with --log-samples" in text
    assert "Nothing moved" in str(compare(old, old, explain=True))


def test_each_words_own_score_is_what_the_docs_say():
    results = on_words("m", VECTORS)
    rho = one(results, metric="typicality_rho", main=True)
    assert np.mean([entry["value"] for entry in rho["samples"]]) == pytest.approx(rho["value"])
    words = oracles.standardised_units(VECTORS[:120], VECTORS[:120])
    nearest = cdist(words, words, "cosine").argsort(axis=1)[:, 1:15]
    expected = (nearest % 8 == np.arange(120)[:, None] % 8).mean(axis=1)
    assert [entry["value"] for entry in one(results, metric="ami", main=True)["samples"]] == pytest.approx(
        expected
    )


@pytest.mark.parametrize(
    ("task", "metrics", "title"),
    [("groups", "rsa", "categories"), ("corpus", "nw_rsa", "categories"), ("corpus", "rsa", "items")],
)
def test_scrambled_sentences_are_named(task, metrics, title):
    random = np.random.default_rng(0)
    x, *references = random.normal(size=(60, 8)) + 0.2 * random.normal(size=(3, 60, 8))
    y = np.vstack([x[:20], random.normal(size=(10, 8)), x[30:]])
    panel = [npz(f"r{i}.npz", TEXTS, each) for i, each in enumerate(references)]
    options = {"reference": panel, "metrics": metrics, "resamples": 0, "log_samples": True}
    spec = f"{task}:{table('t.csv', text=TEXTS, group=GROUPS)}"
    old, new = (evaluate(npz("m.npz", TEXTS, each), spec, **options) for each in (x, y))
    assert names(compare(old, new, explain=True), title)[0] in ["topic2", *TEXTS[20:30]]


def test_a_suite_gets_a_verdict_for_each_domain():
    class Plugin:
        @hookimpl
        def align_eval_suites(self):
            return [
                Suite(
                    name="both", domains={"Words": {"starter_concepts": 1}, "Texts": {"starter_sentences": 1}}
                )
            ]

    options = {"reference": "bow:", "metrics": "ami,typicality_rho,nw_rsa", "limit": 60, "resamples": 2}
    old = evaluate("random:", "both", plugins=[Plugin()], **options).records
    new = [
        each | {"value": each["value"] - 0.2} if each["metric"] == "nw_rsa" and each["main"] else each
        for each in old
    ]
    fall = -0.2 / (1 - one(old, metric="nw_rsa", main=True)["chance"])
    assert [
        (each.domain, each.verdict, each.difference)
        for each in compare(old, new).overall
        if each.suite == "both"
    ] == [
        (None, "worse", pytest.approx(fall / 2)),
        ("Words", "ok", 0),
        ("Texts", "worse", pytest.approx(fall)),
    ]
