"""Real models on the real norms, against the concepts paper's Table 3 and a separate implementation."""

import numpy as np
import oracles
import pytest
from opening import opened
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from align_eval import evaluate
from align_eval.core import Representation, Request, Stimulus
from align_eval.metrics import nw_rsa, rsa
from align_eval.metrics._concepts.kmeans import kmeans
from align_eval.registry import Registry

pytestmark = pytest.mark.slow
TASKS = ["rosch73", "rosch75", "mccloskey78"]


@pytest.mark.data
@pytest.mark.parametrize(
    ("model", "expected", "decimals"),
    [
        ("bert-large-uncased", [0.378, 0.275, 0.250], 3),  # Table 3
        ("gpt2-medium", [-0.032, 0.063, -0.017], 3),  # Table 3
        ("bert-base-uncased", [0.3640, 0.1786, 0.1801], 4),
        ("gpt2", [0.0566, 0.0853, 0.0016], 4),
    ],
)
def test_static_typicality_under_the_papers_protocol(model, expected, decimals):
    options = {"protocol": "paper", "layers": "static", "metrics": "typicality_rho", "resamples": 0}
    mains = [record for record in evaluate([f"hf:{model}"], TASKS, **options) if record["main"]]
    assert [round(record["value"], decimals) for record in mains] == expected
    assert [record["n"] for record in mains] == [48, 552, 449]


@pytest.mark.data
@pytest.mark.parametrize(
    ("model", "before_standardising"),
    [("bert-base-uncased", [0.3640, 0.1970, 0.2007]), ("gpt2", [0.3993, 0.3538, 0.2595])],
)
def test_static_typicality_under_fair(model, before_standardising):
    """The literal look-up gives the separate implementation's values, and once standardised, the product's."""
    results = evaluate([f"hf:{model}"], TASKS, layers="static", metrics="typicality_rho", resamples=0)
    mains = [record for record in results if record["main"]]
    norms = [task.load(Request(options=task.options)) for task in map(Registry().tasks.get, TASKS)]
    raw, standardised = zip(*oracles.static_typicality(model, norms), strict=True)
    assert raw == pytest.approx(before_standardising, abs=1e-4)
    assert [record["value"] for record in mains] == pytest.approx(standardised, abs=1e-5)
    assert [record["n"] for record in mains] == [48, 565, 492]


@pytest.mark.data
def test_bert_larges_peak_ami_is_near_the_papers():
    results = evaluate(["hf:bert-large-uncased"], TASKS, metrics="ami", resamples=0, protocol="paper")
    assert 0.55 < np.mean([record["value"] for record in results if record["main"]]) < 0.68  # the paper: 0.60


@pytest.fixture(scope="module")
def real_vectors():
    texts = Registry().tasks["starter_sentences"].load(Request()).conditions[0].texts
    stimuli = [Stimulus(text) for text in texts]
    return [opened(spec).encode(stimuli, [5])[5] for spec in ("hf:all-MiniLM-L6-v2", "hf:distilgpt2")]


@pytest.mark.parametrize("rows", [np.arange(300), np.arange(360) % 300], ids=["distinct", "with duplicates"])
def test_nw_rsa_follows_the_literal_formula_on_real_vectors(real_vectors, rows):
    a, b = (vectors[rows] for vectors in real_vectors)
    found = [rsa(a, b), *(nw_rsa(a, b, **setting) for setting in oracles.SETTINGS)]
    assert found == pytest.approx([oracles.rsa(a, b), *oracles.nw_rsa(a, b)], abs=1e-5)


def test_kmeans_finds_scikit_learns_partitions_on_real_vectors(real_vectors):
    for vectors in real_vectors:
        for seed in range(3):
            theirs = KMeans(10, n_init=10, random_state=seed).fit_predict(vectors.astype(float))
            assert adjusted_rand_score(kmeans(Representation(vectors), 10, seed), theirs) == 1
