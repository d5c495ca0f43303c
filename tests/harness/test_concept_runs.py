"""Whole runs against people's categories: protocols, layers and readouts."""

import json
from pathlib import Path

import numpy as np
import oracles
import pytest
from running import Plugin, Spy, cli, norms, npz, one, table
from scipy.stats import spearmanr
from sklearn.metrics.pairwise import paired_cosine_distances

from align_eval import evaluate
from align_eval.core import Norms, Stimulus, UsageError

COLUMNS, WORDS, VECTORS = norms()


def task(path="n.csv", **columns):
    return f"concepts:{table(path, **(columns or COLUMNS))}"


def layered(*noises):
    return npz("layers.npz", WORDS, np.stack([norms(noise=noise)[2] for noise in noises]))


def test_typicality_is_one_spearman_over_all_items():
    results = evaluate([npz("m.npz", WORDS, VECTORS)], [task()], resamples=4)
    x = oracles.standardised_units(VECTORS, VECTORS[:60])
    cosines = 1 - paired_cosine_distances(x[:60], x[60 + np.arange(60) % 4])
    rho = one(results, metric="typicality_rho", main=True)
    assert (rho["layer"], rho["n"], rho["reference"]) == ("static", 60, "human")
    assert rho["value"] == pytest.approx(spearmanr(COLUMNS["typicality"], cosines).statistic)
    assert one(results, metric="ami", main=True)["details"]["layer"] == "static"
    assert one(results, metric="silhouette", params={}, layer="static")["chance"] is None


@pytest.mark.parametrize(("names", "status"), [(3, "ok"), (1, "not_applicable")])
def test_a_category_whose_name_has_no_vector_lowers_typicalitys_coverage(names, status):
    model = npz("m.npz", WORDS[: 60 + names], VECTORS[: 60 + names])
    rho = one(evaluate([model], [task()], resamples=0), metric="typicality_rho", main=True)
    assert (rho["status"], rho["n"], rho["details"]["coverage"]) == (status, 15 * names, names / 4)


def test_peak_and_mean_summarise_the_hidden_states():
    results = evaluate([layered(4, 0.7, 2)], [task()], resamples=4)
    ami = [one(results, metric="ami", layer=layer)["value"] for layer in range(3)]
    peak = one(results, metric="ami", layer="peak")
    assert (peak["value"], peak["details"]["layer"], peak["main"]) == (max(ami), 1, True)
    assert one(results, metric="ami", layer="mean")["value"] == pytest.approx(np.mean(ami))
    rho = {
        layer: one(results, metric="typicality_rho", params={}, layer=layer)
        for layer in (1, "peak", "static")
    }
    assert rho["peak"]["value"] == rho[1]["value"]
    assert (rho["static"]["status"], rho["static"]["main"]) == ("not_applicable", True)


def test_typicality_peaks_where_ami_does_even_if_ami_is_not_asked_for():
    results = evaluate([layered(0.05, 1, 3)], [task()], metrics="typicality_rho", resamples=0)
    assert {record["metric"] for record in results} == {"typicality_rho"}
    assert one(results, params={}, layer="peak")["details"]["layer"] == 0


def test_the_best_of_some_layers_is_not_called_the_peak():
    results = evaluate([layered(4, 0.7, 2)], [task()], layers=[0, -1], metrics="ami", resamples=0)
    assert [record["layer"] for record in results] == [0, 2]


def test_the_best_of_many_noise_layers_is_above_zero_and_chance_and_held_out_show_it():
    noise = npz("noise.npz", WORDS, np.random.default_rng(0).normal(size=(12, 64, 16)))
    peak = one(evaluate([noise], [task()], metrics="ami", resamples=8, protocol="paper"), layer="peak")
    assert peak["value"] > 0.03
    assert peak["ci_low"] < peak["chance"] < peak["ci_high"]
    assert peak["chance"] > 0.03
    assert peak["details"]["selection_bias"] > 0.04 > abs(peak["details"]["held_out"])


def test_a_constant_layer_has_no_value_and_the_peak_is_over_the_rest():
    model = npz("m.npz", WORDS, np.stack([np.ones_like(VECTORS), VECTORS]))
    results = evaluate([model], [task()], resamples=2)
    assert {row["status"] for row in results if row["layer"] == 0} == {"not_applicable"}
    assert one(results, metric="ami", layer="peak")["value"] == one(results, metric="ami", layer=1)["value"]
    assert {row["status"] for row in results if row["layer"] == "peak"} == {"ok"}


def test_the_order_of_a_files_rows_changes_no_number():
    order = np.random.default_rng(0).permutation(60)
    shuffled = task("s.csv", **{name: [column[i] for i in order] for name, column in COLUMNS.items()})
    model = npz("m.npz", WORDS, norms(noise=3)[2])
    one_way, other = (evaluate([model], [each], resamples=2).to_frame() for each in (task(), shuffled))
    assert one_way[["value", "ci_low", "chance"]].equals(other[["value", "ci_low", "chance"]])


TWICE = Norms(
    ["Bat", "Owl", "Hen", "Bat", "bat", "Ball", " Net ", "Cafe\u0301"],
    ["Bird", "Bird", "Bird", "Toy", "Club", "Toy", "Toy", "Toy"],
    [5, 6, 7, 2, 9, 8, 3, 1],
    keep_last=True,
)


def test_paper_keeps_the_spelling_and_an_items_last_row():
    data = TWICE.under("paper", None)
    assert data.words == ["Ball", "Bat", "Café", "Hen", "Net", "Owl", "bat"]
    assert (data.categories[data.labels[1]], len(data.typicality)) == ("Toy", 7)
    assert data.static_stimuli()[0] == Stimulus("Ball", (0, 4))
    assert data.stimuli()[0] == Stimulus("This is a Ball. ", (10, 14))


def test_fair_lowers_the_case_keeps_all_ratings_and_clusters_by_the_most_typical():
    data = TWICE.under("fair", None)
    assert data.words == ["ball", "bat", "café", "hen", "net", "owl"]
    assert (data.categories[data.labels[1]], len(data.typicality)) == ("club", 8)
    assert data.static_stimuli()[0] == Stimulus(" ball", (1, 5))


def test_under_fair_a_dimensions_scale_does_not_matter():
    stretched = VECTORS * np.random.default_rng(0).uniform(0.1, 10, 16)
    models = [npz("a.npz", WORDS, VECTORS), npz("b.npz", WORDS, stretched)]
    for protocol, same in (("fair", True), ("paper", False)):
        results = evaluate(models, [task()], protocol=protocol, metrics="ami", resamples=0)
        first, second = (row["value"] for row in results if row["main"])
        assert (first == second) == same


@pytest.mark.parametrize("categories", [["one"] * 60, COLUMNS["item"]])
def test_one_category_or_one_for_each_item_is_refused(categories):
    with pytest.raises(UsageError, match="meaningless"):
        evaluate(["random:"], [task(item=COLUMNS["item"], category=categories)])


def test_without_ratings_typicality_is_not_applicable():
    results = evaluate(["random:"], [task(item=COLUMNS["item"], category=COLUMNS["category"])], resamples=0)
    assert {row["metric"]: row["status"] for row in results if row["main"]} == {
        "ami": "ok",
        "typicality_rho": "not_applicable",
    }


def test_limit_spreads_over_categories_and_changes_the_data_hash():
    by_category = np.argsort(COLUMNS["category"], kind="stable")
    sorted_file = task(**{name: [column[i] for i in by_category] for name, column in COLUMNS.items()})
    few, every = (
        one(evaluate(["random:"], [sorted_file], limit=limit, resamples=0), metric="ami", main=True)
        for limit in (8, None)
    )
    assert (few["n"], few["status"], few["provenance"]["limit"]) == (8, "ok", 8)
    assert few["provenance"]["data_hash"] != every["provenance"]["data_hash"]


def test_all_templates_and_poolings_are_conditions_of_one_run():
    options = {"metrics": "ami", "resamples": 0, "limit": 12, "plugins": [Plugin(backends=[spy := Spy()])]}
    results = evaluate(["spy:a"], [task()], task_args={"template": "all", "pooling": "all"}, **options)
    peaks = {row["condition"]: row for row in results if row["layer"] == "peak"}
    assert len(peaks) == 32
    assert [condition for condition, row in peaks.items() if row["main"]] == [None]
    assert len({stimulus.text for _, stimulus, layer in spy.asked if layer == 0}) == 8 * (12 + 4)
    alone = evaluate(
        ["spy:a"], [task()], task_args={"template": "One kind of {word} is", "pooling": "last"}, **options
    )
    assert one(alone, layer="peak")["value"] == peaks["last: One kind of {word} is"]["value"]


def test_log_samples_gives_each_items_cluster_similarity_and_columns():
    model = npz("m.npz", WORDS[2:], VECTORS[2:])
    path = task(**COLUMNS, note=[f"n{i}" for i in range(60)])
    assert cli("--model", model, "--tasks", path, "--log-samples", "--resamples", 0).exit_code == 0
    (file,) = Path("results/samples").iterdir()
    samples = json.loads(file.read_text())
    rated = one(samples, metric="typicality_rho", layer="static", item="word005")
    assert (rated["category"], rated["typicality"]) == ("kind1", COLUMNS["typicality"][5])
    x = oracles.standardised_units(VECTORS, VECTORS[2:60])
    assert rated["similarity"] == pytest.approx(x[5] @ x[61], abs=1e-6)
    assert rated["columns"] == {"note": "n5"}
    assert one(samples, metric="ami", layer="peak", item="word005")["cluster"] in range(4)


def test_fair_lowers_a_turkish_capital_to_a_plain_i():
    assert Norms(["İnek", "At", "Gül"], ["a", "a", "b"]).under("fair", None).words == ["at", "gül", "inek"]
