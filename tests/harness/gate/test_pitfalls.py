"""Candidates that are plainly worse, and that release 0.1.0 let through."""

from pathlib import Path

import numpy as np
import pytest
from running import cli, corpus, norms, npz, one, sentences, table

from align_eval import compare, evaluate

pytestmark = pytest.mark.slow

COLUMNS, WORDS, VECTORS = norms(n=100, k=10, noise=0.9)
TEXTS = sentences(200)


def views(noise=0.9, seed=0):
    """A reference's vectors and a model's: the same meanings, each through its own noise."""
    random = np.random.default_rng(seed)
    return random.normal(size=(len(TEXTS), 16)) + noise * random.normal(size=(2, len(TEXTS), 16))


def on_words(name, vectors, words=WORDS, **options):
    task = f"concepts:{table('words.csv', **COLUMNS)}"
    return evaluate(npz(f"{name}.npz", words, vectors), task, metrics="ami", resamples=4, **options)


def on_texts(name, vectors, task=None, **options):
    reference = npz("reference.npz", TEXTS, views()[0])
    usual = {"reference": reference, "resamples": 4, "metrics": "nw_rsa"}
    return evaluate(npz(f"{name}.npz", TEXTS, vectors), task or corpus("c.csv", TEXTS), **usual | options)


def failures(comparison):
    return {(check.kind, check.verdict) for check in comparison.checks if check.failed}


def test_collapsed_vectors_raise_the_raw_score_and_are_worse(caplog):
    collapsed = views()[1]
    collapsed[20:] = collapsed[20]
    old, new = on_texts("old", views()[1]), on_texts("new", collapsed)
    comparison = compare(old, new)
    assert not comparison
    [change], before, now = comparison.changes, one(old, main=True), one(new, main=True)
    assert (change.verdict, change.old, change.new) == ("worse", before["value"], now["value"])
    assert change.new > change.old
    assert change.adjusted[:2] == pytest.approx(
        [(r["value"] - r["chance"]) / (1 - r["chance"]) for r in (before, now)]
    )
    assert failures(comparison) == {("health", "worse")}
    assert "only 21 of 200 vectors are distinct" in caplog.text
    assert now["details"]["degenerate"] == "only 21 of 200 vectors are distinct"


def test_without_a_chance_level_a_collapse_is_still_no_gain():
    collapsed = views()[1]
    collapsed[20:] = collapsed[20]
    comparison = compare(on_texts("old", views()[1], resamples=0), on_texts("new", collapsed, resamples=0))
    assert (comparison.passed, comparison.changes[0].verdict) == (False, "ok")


def test_one_vector_a_thousand_times_too_long():
    stretched = views()[1]
    stretched[7] *= 1000
    comparison = compare(on_texts("old", views()[1]), on_texts("new", stretched))
    assert not comparison
    assert "extreme norms" in str(comparison)


def test_groups_whose_vectors_are_constant_count_against_coverage():
    task = f"groups:{table('g.csv', group=[f'g{i // 10}' for i in range(200)], text=TEXTS)}"
    reference, model = views()
    model[:40] = reference[:40]  # the groups that are left are the easy ones
    constant = np.vstack([model[:40], np.repeat(model[40::10], 10, axis=0)])
    old, new = (on_texts(name, x, task, metrics="rsa") for name, x in (("old", model), ("new", constant)))
    assert (one(new, main=True)["n"], one(new, main=True)["details"]["coverage"]) == (4, 0.2)
    comparison = compare(old, new, skip="health")
    assert comparison.changes[0].new > comparison.changes[0].old
    assert (comparison.changes[0].verdict, failures(comparison)) == ("ok", {("coverage", "worse")})


@pytest.mark.parametrize("kept", [lambda i: i // 10 < 6, lambda i: i % 10 < 6], ids=["words", "categories"])
def test_a_vector_file_that_has_lost_four_tenths(kept):
    rows = [i for i in range(len(WORDS)) if i >= 100 or kept(i)]
    comparison = compare(on_words("old", VECTORS), on_words("new", VECTORS[rows], [WORDS[i] for i in rows]))
    assert not comparison
    assert comparison.changes[0].verdict != "better"
    [lost] = [check for check in comparison.checks if check.failed]
    assert (lost.kind, lost.old, lost.new) == ("coverage", 1, 0.6)


def test_losing_some_words_is_not_made_up_for_by_gaining_others():
    old, new = (
        on_words(name, VECTORS[rows], WORDS[rows])
        for name, rows in [("a", slice(5, None)), ("b", slice(None))]
    )
    assert compare(old, new, margin=1)
    for lost in (range(5, 10), range(5, 7)):
        kept = np.delete(np.arange(110), lost)
        assert not compare(old, on_words("c", VECTORS[kept], [WORDS[i] for i in kept]), margin=1)


def test_every_layer_but_the_first_is_constant():
    old, new = np.stack([VECTORS] * 3), np.stack([VECTORS, *np.ones((2, *VECTORS.shape))])
    comparison = compare(on_words("old", old), on_words("new", new))
    assert not comparison
    assert [change.verdict for change in comparison.changes] == ["ok"]
    assert failures(comparison) == {("score", "missing"), ("health", "worse")}
    assert "every vector is the same, at layers 1, 2" in str(comparison)


def test_only_the_last_layer_is_noise():
    noise = np.random.default_rng(1).normal(size=VECTORS.shape)
    old, new = on_words("old", np.stack([VECTORS] * 3)), on_words("new", np.stack([VECTORS, VECTORS, noise]))
    comparison = compare(old, new)
    assert not comparison
    [last] = [check for check in comparison.checks if check.failed]
    assert (last.verdict, last.record["layer"]) == ("worse", 2)
    assert (last.old, last.new) == (one(old, layer=2)["value"], one(new, layer=2)["value"])
    assert compare(old, new, skip="last-layer")


def test_a_fine_tune_that_spoils_the_last_layer_of_distilbert():
    old, new = (
        evaluate(f"hf:distilbert/distilbert-base-uncased{tuned}", "starter_concepts", metrics="ami")
        for tuned in ("", "-finetuned-sst-2-english")
    )
    comparison = compare(old, new)
    assert not comparison
    assert ("worse", 6) in [(check.verdict, check.record["layer"]) for check in comparison.checks]


def test_a_baseline_behind_a_symbolic_link():
    noise = np.random.default_rng(1).normal(size=VECTORS.shape)
    for folder in ("old", "new"):
        on_texts("model", views()[1], output_path=folder)
    on_words("model", VECTORS, output_path="elsewhere")
    Path("old/words").symlink_to(Path("elsewhere").resolve())
    on_words("model", noise, output_path="noisy")
    Path("noisy").rename("new/words")
    result = cli("compare", "old", "new")
    assert result.exit_code == 1
    assert "worse    concepts:words.csv" in result.stdout
    assert "words.csv" in cli("leaderboard", "old").stdout


def test_a_task_that_has_no_main_score_is_gated_on_what_it_has():
    tasks = [f"concepts:{table('words.csv', **COLUMNS)}", corpus("c.csv", TEXTS)]
    options = {"reference": npz("reference.npz", TEXTS, views()[0]), "metrics": "ami,rsa", "resamples": 4}
    old, new = (
        evaluate(npz("model.npz", WORDS + TEXTS, np.vstack([VECTORS, x])), tasks, **options)
        for x in (views()[1], views(seed=1)[1])
    )
    comparison = compare(old, new)
    assert not comparison
    [fall] = [check for check in comparison.checks if check.failed]
    assert (fall.verdict, fall.record["metric"], fall.note) == ("worse", "rsa", "the task has no main score")
    assert "so it is not gated" in str(passed := compare(old, new, skip="no-main"))
    assert passed


def test_random_vectors_inside_an_interval_too_wide_to_judge():
    old, same, new = (
        on_texts(name, x, resamples=1, limit=60)
        for name, x in (("a", views()[1]), ("b", views()[1]), ("c", views(seed=1)[1]))
    )
    comparison = compare(old, new)
    assert not comparison
    assert comparison.changes[0].verdict == "inconclusive"
    assert compare(old, same)
    assert compare(old, new, skip="inconclusive")


def test_a_copy_with_a_thousandth_of_noise_passes():
    layers, texts = np.stack([VECTORS] * 3), views()[1]
    for run, x in ((on_words, layers), (on_texts, texts)):
        noisy = x + 0.001 * x.std() * np.random.default_rng(0).normal(size=x.shape)
        assert compare(run("old", x), run("new", noisy))
