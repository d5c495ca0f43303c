"""With no flag, every task runs under `fair`, and every metric standardises its vectors."""

from dataclasses import dataclass

import numpy as np
import oracles
import pytest
from running import Plugin, cli, corpus, norms, npz, one, read_folder, sentences, table
from scipy.stats import spearmanr
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_mutual_info_score, silhouette_score

from align_eval import evaluate
from align_eval.core import Condition, Judgements, Main, Pair, Part, Request, Sentences, Stimulus, Task
from align_eval.registry import Registry

TEXTS = sentences(60)


def with_huge_dimensions(vectors, seed=0):
    """As in a decoder, three dimensions say nothing and dwarf the rest."""
    huge = np.random.default_rng(seed).normal(300, 100, (len(vectors), 3))
    return np.hstack([vectors, huge]).astype(np.float32)


@pytest.fixture
def two_models(tmp_path):
    a, b = (with_huge_dimensions(x, seed) for seed, x in enumerate(oracles.related(len(TEXTS))))
    return a, b, {"reference": npz(tmp_path / "a.npz", TEXTS, a), "models": npz(tmp_path / "b.npz", TEXTS, b)}


def test_concept_metrics_work_on_standardised_unit_vectors(tmp_path):
    columns, texts, vectors = norms()
    vectors = with_huge_dimensions(vectors)
    task = f"concepts:{table(tmp_path / 'norms.csv', **columns)}"
    results = evaluate(npz(tmp_path / "model.npz", texts, vectors), task, resamples=0)

    x = oracles.standardised_units(vectors, vectors[:60])
    words, labels = x[:60], np.arange(60) % 4
    found = [KMeans(4, n_init=10, random_state=seed).fit_predict(words) for seed in range(3)]
    centroids = np.array([words[labels == label].mean(axis=0) for label in range(4)])
    expected = [
        ("ami", {}, np.mean([adjusted_mutual_info_score(labels, clusters) for clusters in found])),
        ("silhouette", {"partition": "human"}, silhouette_score(words, labels)),
        ("typicality_rho", {}, spearmanr(columns["typicality"], (words * x[60 + labels]).sum(axis=1))[0]),
        ("l_objective", {"partition": "human", "beta": 1}, 2 + ((words - centroids[labels]) ** 2).sum() / 60),
    ]
    for metric, params, value in expected:
        record = one(results, metric=metric, params=params, layer="static", protocol="fair")
        assert record["value"] == pytest.approx(value, abs=1e-6), metric
    assert expected[0][2] > 0.5  # Raw, the huge dimensions would leave about 0.


def test_every_metric_between_models_standardises(two_models, tmp_path):
    a, b, models = two_models
    metrics = "rsa,nw_rsa,mutual_knn,cka,procrustes,linear_predictivity,linear_predictivity_ols"
    options = {"tasks": corpus(tmp_path / "texts.csv", TEXTS), "metrics": metrics, "resamples": 0}
    results = evaluate(**models, **options)
    assert one(results, metric="rsa")["value"] == pytest.approx(oracles.rsa(a, b, centre="standardise"))
    assert one(results, metric="procrustes")["value"] == pytest.approx(
        oracles.procrustes(a, b, standardise=True)
    )
    rescaled = npz(tmp_path / "rescaled.npz", TEXTS, b * 2.0 ** (np.arange(b.shape[1]) % 7))
    again = evaluate(**models | {"models": rescaled}, **options)
    assert [r["value"] for r in again] == pytest.approx([r["value"] for r in results], abs=1e-6)


@pytest.mark.parametrize(("protocol", "centre"), [(None, "standardise"), ("paper", "none")])
def test_a_plugins_task_follows_the_protocol(two_models, protocol, centre):
    a, b, models = two_models
    task = Task(
        name="mine", load=lambda _: Sentences([Condition(None, TEXTS)]), metrics=["rsa"], main=[Main("rsa")]
    )
    (record,) = evaluate(**models, tasks="mine", plugins=[Plugin(tasks=[task])], protocol=protocol)
    assert record["protocol"] == (protocol or "fair")
    assert record["value"] == pytest.approx(oracles.rsa(a, b, centre=centre))


def test_so_does_a_plugins_own_kind_of_data(two_models):
    @dataclass(frozen=True)
    class Texts(Judgements, Part):
        takes, reference = Pair, None

        def stimuli(self):
            return [Stimulus(text) for text in TEXTS]

        def units(self):
            return len(TEXTS)

        def sample(self, vectors, draw):
            return Pair(vectors.reference.take(draw.rows), vectors.take(draw.shuffled))

    a, b, models = two_models
    task = Task(name="mine", load=lambda _: Texts(), metrics=["rsa"], main=[Main("rsa")])
    (record,) = evaluate(**models, tasks="mine", plugins=[Plugin(tasks=[task])], resamples=0)
    assert record["value"] == pytest.approx(oracles.rsa(a, b, centre="standardise"))


def test_the_starters_sentences_score_the_same_from_a_file(tmp_path):
    texts = Registry().tasks["starter_sentences"].load(Request()).conditions[0].texts
    tasks = ["starter_sentences", corpus(tmp_path / "texts.csv", texts)]
    values = {}
    for protocol in ("fair", "paper"):
        results = evaluate("bow:", tasks, reference="bow:1", metrics="rsa", resamples=0, protocol=protocol)
        values[protocol], from_the_file = (record["value"] for record in results)
        assert from_the_file == values[protocol]
    assert abs(values["fair"] - values["paper"]) > 0.1


@pytest.mark.slow
@pytest.mark.data
def test_a_decoders_typicality_is_that_of_its_words_in_running_text():
    name, task = "HuggingFaceTB/SmolLM2-135M-Instruct", Registry().tasks["rosch75"]
    results = evaluate(f"hf:{name}", "rosch75", layers="static", metrics="typicality_rho", resamples=0)
    ((_, literal),) = oracles.static_typicality(name, [task.load(Request(options=task.options))])
    record = one(results, main=True)
    assert record["value"] == pytest.approx(literal, abs=1e-5)
    assert record["value"] > 0.25


@pytest.mark.slow
@pytest.mark.data
def test_on_web_sentences_a_trained_decoder_agrees_with_bert_far_more_than_an_untrained_network():
    models = ["hf:pythia-70m", "untrained:all-MiniLM-L6-v2"]
    options = {"reference": "hf:bert-base-uncased", "metrics": "rsa", "limit": 200, "resamples": 0}
    trained, untrained = (record["value"] for record in evaluate(models, "nwrsa_web", **options))
    assert trained > 0.45
    assert trained > untrained + 0.15


def test_the_table_asks_whether_a_scale_is_reversed_if_the_interval_lies_below_chance(tmp_path):
    columns, texts, vectors = norms()
    ranks = columns | {"typicality": [round(3 - rating, 2) for rating in columns["typicality"]]}
    model, task = (
        npz(tmp_path / "model.npz", texts, vectors),
        f"concepts:{table(tmp_path / 'n.csv', **ranks)}",
    )
    printed = str(evaluate(model, task))
    assert "is the scale reversed?" in printed
    assert "typical=lower" in printed
    assert "reversed" not in str(evaluate(model, task, task_args={"typical": "lower"})).replace(task, "")


def test_a_symmetric_scores_chance_does_not_depend_on_which_fingerprint_sorts_first(tmp_path):
    """A further row changes a file's fingerprint, and none of the vectors that are scored."""
    a, b = oracles.related(len(TEXTS))
    reference, task = npz(tmp_path / "a.npz", TEXTS, a), corpus(tmp_path / "texts.csv", TEXTS)
    copies = [npz(tmp_path / f"b{i}.npz", [*TEXTS, f"unused {i}"], np.vstack([b, b[:1]])) for i in range(24)]
    mains = [record for record in evaluate(copies, task, reference=reference, resamples=2) if record["main"]]
    orders = {r["provenance"]["model"]["fingerprint"] < r["provenance"]["reference"] for r in mains}
    assert orders == {True, False}
    assert [record["chance"] for record in mains] == pytest.approx([mains[0]["chance"]] * 24, abs=1e-12)


def test_a_two_model_table_names_its_references_and_leads_with_the_adjusted_score(two_models, tmp_path):
    a, _, models = two_models
    references = [models["reference"], npz(tmp_path / "c.npz", TEXTS, a[:, :12])]
    named = [word for reference in references for word in ("--reference", reference)]
    task, folder = corpus(tmp_path / "texts.csv", TEXTS), tmp_path / "results"
    run = cli("--model", models["models"], *named, "--tasks", task, "--output-path", folder).stdout
    record = one(read_folder(folder), main=True)
    adjusted, low, high = (
        f"{(record[name] - record['chance']) / (1 - record['chance']):.3f}"
        for name in ("value", "ci_low", "ci_high")
    )
    for printed in (run, cli("leaderboard", folder).stdout.replace("\\", "")):
        row = next(line for line in printed.splitlines() if adjusted in line)
        places = [row.index(text) for text in (adjusted, low, high, f"{record['value']:.3f}")]
        assert places == sorted(places)
        assert ", ".join(references) in printed
