from dataclasses import replace

import numpy as np
import oracles
import pytest
from scipy.stats import entropy, spearmanr
from sklearn import metrics as sklearn_metrics
from sklearn.cluster import KMeans
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.preprocessing import normalize, scale
from threadpoolctl import threadpool_limits

from align_eval.core import Concepts, Representation, Undefined
from align_eval.metrics import align_eval_metrics, l_objective
from align_eval.metrics._concepts import agreement, kernels
from align_eval.metrics._concepts.kmeans import kmeans
from align_eval.metrics._concepts.l_objective import cluster_entropy
from align_eval.metrics._concepts.typicality import spearman

METRICS = {metric.name: metric for metric in align_eval_metrics()}


def concepts(n=120, k=6, width=20, spread=2.0, **fields):
    rng = np.random.default_rng(n)
    names, labels = rng.normal(size=(k, width)), np.arange(n) % k
    atypical = rng.uniform(0.5, 1.5, n)
    vectors = names[labels] + spread * atypical[:, None] * rng.normal(size=(n, width))
    rated = np.column_stack([np.arange(n), labels])
    fields = {"items": Representation(vectors), "labels": labels, "names": names, "k": k} | fields
    fields["options"] = METRICS["l_objective"].traits.options | fields.get("options", {})
    return Concepts(rated=rated, typicality=-atypical.round(1), **fields)


def values(name, sample):
    return [score.value for score in METRICS[name].score(sample)]


def fit(x, k, seed):
    return KMeans(k, n_init=10, random_state=seed).fit_predict(x)


@pytest.mark.parametrize(("n", "k", "width"), [(48, 8, 768), (300, 10, 64), (450, 18, 300), (200, 50, 5)])
@pytest.mark.parametrize("seed", [0, 1])
def test_kmeans_finds_scikit_learns_partition(n, k, width, seed):
    model = concepts(n, k, width).items
    ours, theirs = kmeans(model, k, seed), fit(model.vectors, k, seed)
    assert sklearn_metrics.adjusted_rand_score(ours, theirs) == 1


@pytest.mark.parametrize("shape", ["corners", "random", "one at the mean"])
def test_kmeans_keeps_equal_vectors_together_when_it_has_clusters_to_spare(shape):
    for seed in range(50):
        a, b, c = np.random.default_rng(seed).normal(size=(3, 20))
        distinct = {"corners": np.eye(3), "random": [a, b, c], "one at the mean": [a, b, (a + b) / 2]}[shape]
        truth = np.arange(30 + 3 * seed) % 3
        found = kmeans(Representation(np.array(distinct)[truth]), 4 + (seed + 1) % 5, seed)
        assert sklearn_metrics.adjusted_rand_score(truth, found) == 1, seed


def test_ami_is_the_same_on_one_and_two_threads():
    found = []
    for threads in (1, 2):
        with threadpool_limits(threads):
            found.append(values("ami", concepts(400, 10, 256, spread=6)))
    assert found[0] == found[1]


@pytest.mark.parametrize("unit", [False, True])
def test_clustering_scores_are_means_over_three_seeds(unit):
    sample = concepts(seed=5, unit_length=unit)
    x = normalize(scale(sample.items.vectors)) if unit else sample.items.vectors
    found = [fit(x, 6, seed) for seed in (5, 6, 7)]
    for name, measure in [
        ("ami", sklearn_metrics.adjusted_mutual_info_score),
        ("nmi", sklearn_metrics.normalized_mutual_info_score),
        ("ari", sklearn_metrics.adjusted_rand_score),
    ]:
        (score,) = METRICS[name].score(sample)
        expected = [measure(sample.labels, clusters) for clusters in found]
        assert score.value == pytest.approx(np.mean(expected))
        assert score.details["seed_sd"] == pytest.approx(np.std(expected, ddof=1))
    silhouettes = [sklearn_metrics.silhouette_score(x, labels) for labels in (*found, sample.labels)]
    assert values("silhouette", sample) == pytest.approx([np.mean(silhouettes[:3]), silhouettes[3]])
    objectives = [l_objective(x, labels) for labels in (sample.labels, *found)]
    assert values("l_objective", sample) == pytest.approx([objectives[0], np.mean(objectives[1:])])


@pytest.mark.parametrize("labels", [np.zeros(120, int), np.arange(120)])
def test_one_category_or_one_item_a_category_has_no_ami(labels):
    with pytest.raises(Undefined):
        values("ami", concepts(labels=labels))


def test_spearman_averages_ties_and_leaves_out_what_is_missing():
    found = spearman(np.array([1, 2, 2, 3, 5, np.nan]), np.array([2, 1, 4, 4, 9, 7.0]))
    assert found == pytest.approx(0.763158, abs=1e-6)


def test_the_three_forms_of_typicality():
    sample = concepts()
    x, labels, ratings = sample.items.vectors, sample.labels, sample.typicality
    centroids = np.array([x[labels == c].mean(axis=0) for c in range(6)])
    to_name, to_centroid = (
        cosine_similarity(x, p)[np.arange(120), labels] for p in (sample.names, centroids)
    )
    within = np.mean([spearmanr(ratings[labels == c], to_name[labels == c])[0] for c in range(6)])
    expected = [spearmanr(ratings, to_name)[0], spearmanr(ratings, to_centroid)[0], within]
    assert values("typicality_rho", sample) == pytest.approx(expected)


def test_without_names_only_the_centroid_form_has_a_value():
    plain, centroid, _ = METRICS["typicality_rho"].score(concepts(names=np.full((6, 20), np.nan)))
    assert (plain.value, plain.n) == (None, 0)
    assert "names" in plain.reason
    assert centroid.value > 0


def test_appendix_ps_two_extremes_of_l():
    x = concepts().items.vectors
    assert l_objective(x, np.arange(120), beta=3) == pytest.approx(np.log2(120), abs=1e-12)
    assert l_objective(x, ["all"] * 120, beta=3) == pytest.approx(3 * x.var(axis=0).sum(), abs=1e-10)


def test_l_by_hand():
    # Clusters of 2 and 1: complexity is H(2/3, 1/3), and two items lie 1 from their centroid.
    expected = entropy([2, 1], base=2) + 0.5 * 2 / 3
    assert l_objective([[0, 0], [2, 0], [9, 9]], ["a", "a", "b"], beta=0.5) == pytest.approx(expected)


def test_the_frontier_sweeps_k_and_beta():
    scores = METRICS["l_objective"].score(concepts(n=40, options={"frontier": True, "betas": (0.5, 2.0)}))
    swept = {(s.params["k"], s.params["beta"]): s for s in scores if s.params["partition"] == "kmeans"}
    assert set(swept) == {(k, beta) for k in range(2, 40) for beta in (0.5, 2.0)}
    assert swept[2, 2.0].details["distortion"] > swept[30, 2.0].details["distortion"]
    assert swept[9, 2.0].value - swept[9, 0.5].value == pytest.approx(
        1.5 * swept[9, 2.0].details["distortion"]
    )


def test_cluster_entropy_is_zero_for_parallel_and_log_n_for_orthogonal_vectors():
    x = np.vstack([np.outer([1, 2, 3], np.ones(8)), 5 * np.eye(8)])
    assert cluster_entropy(x, np.repeat([0, 1], [3, 8])) == pytest.approx((0 + 3) / 2)


def test_sparsity_at_its_known_values():
    def score(name, vectors):
        return METRICS[name].score(concepts(items=Representation(vectors)))

    assert score("effective_rank", np.eye(10)) == pytest.approx(9)
    assert (score("gini", np.eye(10)), score("hoyer", np.eye(10))) == pytest.approx((0.9, 1))
    assert (score("gini", -np.ones((3, 10))), score("hoyer", np.ones((3, 10)))) == pytest.approx((0, 0))


@pytest.mark.parametrize("seed", range(12))
def test_each_measure_of_a_partition_is_scikit_learns(seed):
    """With skipped labels, clusters of one item, and repeated vectors."""
    rng = np.random.default_rng(seed)
    n = int(rng.integers(8, 200))
    labels, clusters = (2 * rng.geometric(0.3, n) for _ in range(2))
    table = agreement.counts(labels, labels if seed == 0 else clusters)
    for ours, theirs in [
        (agreement.adjusted_information, sklearn_metrics.adjusted_mutual_info_score),
        (agreement.normalised_information, sklearn_metrics.normalized_mutual_info_score),
        (agreement.adjusted_rand, sklearn_metrics.adjusted_rand_score),
    ]:
        assert ours(table) == pytest.approx(theirs(labels, labels if seed == 0 else clusters), abs=1e-10)
    x = rng.integers(0, 3, size=(n, 2)).astype(float)
    found = kernels.silhouette(kernels.distances(x @ x.T), labels)
    assert found == pytest.approx(sklearn_metrics.silhouette_score(x, labels), abs=1e-10)


@pytest.mark.parametrize("unit", [False, True])
@pytest.mark.parametrize("name", ["ami", "silhouette", "l_objective", "typicality_rho"])
def test_a_half_scores_the_same_from_the_wholes_products_as_from_its_own(name, unit):
    whole, rows = concepts(unit_length=unit), np.flatnonzero(np.arange(120) % 6 < 4)[5:]
    rated = np.column_stack([np.arange(len(rows)), whole.labels[rows]])
    half = replace(whole, labels=whole.labels[rows], rated=rated, typicality=whole.typicality[rows])
    x, names = whole.items.vectors, whole.names
    if unit:  # A half keeps the whole's mean and scale.
        x, names = (oracles.standardised_units(each, x) for each in (x, names))
    alone = values(name, replace(half, items=Representation(x[rows]), names=names, unit_length=False))
    assert values(name, replace(half, items=whole.items.subset(rows))) == pytest.approx(alone, abs=1e-10)


def test_a_half_of_equal_vectors_has_no_clusters_although_the_whole_has():
    vectors = np.random.default_rng(0).normal(size=(120, 20))
    vectors[:60] = vectors[0]
    with pytest.raises(Undefined, match="the same"):
        values("ami", concepts(n=60, items=Representation(vectors).subset(np.arange(60))))
