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
    ("model", "protocol", "expected", "decimals"),
    [
        ("bert-large-uncased", "paper", [0.378, 0.275, 0.250], 3),  # Table 3
        ("gpt2-medium", "paper", [-0.032, 0.063, -0.017], 3),  # Table 3
        ("bert-large-uncased", "fair", [0.378, 0.295, 0.258], 3),
        ("gpt2-medium", "fair", [0.523, 0.374, 0.294], 3),
        ("bert-base-uncased", "paper", [0.3640, 0.1786, 0.1801], 4),
        ("bert-base-uncased", "fair", [0.3640, 0.1970, 0.2007], 4),
        ("gpt2", "paper", [0.0566, 0.0853, 0.0016], 4),
        ("gpt2", "fair", [0.3993, 0.3538, 0.2595], 4),
    ],
)
def test_static_typicality(model, protocol, expected, decimals):
    options = {"protocol": protocol, "layers": "static", "metrics": "typicality_rho", "resamples": 0}
    mains = [record for record in evaluate([f"hf:{model}"], TASKS, **options) if record["main"]]
    assert [round(record["value"], decimals) for record in mains] == expected
    assert [record["n"] for record in mains] == {"paper": [48, 552, 449], "fair": [48, 565, 492]}[protocol]


@pytest.mark.data
def test_bert_larges_peak_ami_is_near_the_papers():
    results = evaluate(["hf:bert-large-uncased"], TASKS, metrics="ami", resamples=0)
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
            assert adjusted_rand_score(kmeans(Representation(vectors), False, 10, seed), theirs) == 1
