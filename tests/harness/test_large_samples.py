"""Whole runs through the tiled scorer, and the hook by which metrics do a draw's samples together."""

import logging
from types import SimpleNamespace

import numpy as np
import oracles
import pytest
from running import Plugin, corpus, key, npz, one, sentences, table

from align_eval import evaluate
from align_eval.core import Condition, Identity, Main, Pair, Sentences, Task, Traits, UsageError
from align_eval.harness import _progress
from align_eval.metrics._common import Declared
from align_eval.metrics._pairs import pair_sums, tiles

TEXTS, CHANGED = sentences(300), sentences(300, "changed")


def models(count):
    rng = np.random.default_rng(0)
    latent = np.tile(rng.normal(size=(300, 6)), (2, 1))
    found = [
        (latent @ rng.normal(size=(6, 20)) + rng.normal(size=(600, 20))).astype("f4") for _ in range(count)
    ]
    return [npz(f"m{i}.npz", TEXTS + CHANGED, each) for i, each in enumerate(found)], found


@pytest.fixture
def tiled(monkeypatch):
    monkeypatch.setattr(pair_sums, "MOST_KEPT", 100)
    monkeypatch.setattr(pair_sums, "_TILE_SIDE", 128)


def test_tiles_of_the_real_size_give_the_literal_formulas():
    """No constant is patched. The smallest sample that is tiled has whole tiles and ragged ones."""
    n = pair_sums.MOST_KEPT + 1
    texts, changed = sentences(n), sentences(n, "changed")
    a, b = (x.astype(np.float32) for x in oracles.related(n))
    perturbed = b + np.roll(b, 1, axis=0)
    records = evaluate(
        [npz("b.npz", texts + changed, np.vstack([b, perturbed]))],
        [f"pairs:{table('p.csv', text=texts, perturbed=changed)}"],
        reference=npz("a.npz", texts, a),
        metrics="rsa,nw_rsa,cf_rsa",
        task_args={"centre": "standardise"},
        resamples=0,
    ).records
    weighted = [{"weights": "knn", "k_prop": 0.05}, {"weights": "geomean", "tau": 0.1}]
    found = [
        *(one(records, metric="nw_rsa", condition="intact", params=setting) for setting in weighted),
        one(records, metric="rsa", condition="intact"),
        one(records, metric="cf_rsa", condition="perturbed"),
    ]
    every_pair = {"weights": "knn", "k_prop": 1}
    literal = [
        *oracles.nw_rsa(a, b, [*weighted, every_pair], centre="standardise"),
        oracles.cf_rsa(a, b, perturbed, "standardise"),
    ]
    assert [record["value"] for record in found] == pytest.approx(literal, abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("centre", ["items", "standardise"])
def test_tiles_give_the_values_intervals_and_chance_of_whole_matrices(centre, request, monkeypatch):
    specs, vectors = models(3)
    lacking = npz("lacking.npz", (TEXTS + CHANGED)[20:], vectors[0][20:] + vectors[1][20:])
    constant = npz("constant.npz", TEXTS + CHANGED, np.ones((600, 4)))
    task = f"pairs:{table('p.csv', text=TEXTS, perturbed=CHANGED)}"

    def numbers(cache):
        monkeypatch.setenv("ALIGN_EVAL_CACHE_DIR", cache)
        how = {"reference": specs[2], "metrics": "rsa,nw_rsa,cf_rsa", "resamples": 1}
        centring = {"centre": centre}
        records = evaluate([*specs[:2], lacking, constant], [task], task_args=centring, **how).records
        assert {"rsa", "nw_rsa", "cf_rsa"} == {r["metric"] for r in records if r["chance"] is not None}
        values = {(key(r), name): r[name] for r in records for name in ("value", "chance", "n", "status")}
        return values, {key(r): r["ci_low"] and r["value"] - r["ci_low"] for r in records}

    values, margins = numbers("whole")
    request.getfixturevalue("tiled")
    tiled_values, tiled_margins = numbers("tiled")
    assert tiled_values == pytest.approx(values, abs=1e-4)
    # With one resample, an interval is 6 times as wide as its halves are apart, and so magnifies their errors.
    assert tiled_margins == pytest.approx(margins, abs=2e-4)


@pytest.mark.slow
def test_a_panel_is_surveyed_once_announced_and_reported_on(tiled, monkeypatch, caplog):
    surveyed, edges = [], tiles._bins
    monkeypatch.setattr(tiles, "_bins", lambda *given: surveyed.append(1) or edges(*given))
    monkeypatch.setattr(_progress, "_LONG", 0)
    specs, vectors = models(4)
    how = {"reference": "peers", "resamples": 0, "task_args": {"centre": "items"}}
    with caplog.at_level(logging.INFO, "align_eval"):
        records = evaluate(specs, [corpus("c.csv", TEXTS)], **how).records
    assert len(surveyed) == 4
    found = one(records, metric="rsa", model=specs[3], reference=specs[1])["value"]
    assert found == pytest.approx(oracles.rsa(vectors[1][:300], vectors[3][:300]), abs=1e-6)
    assert caplog.text.index("about 1 min on") < caplog.text.index("50%, about") < caplog.text.index("100%")


def test_plugins_metrics_that_name_one_function_get_a_draws_samples_in_one_call():
    calls = []

    def together(asked, crew):
        calls.append(sorted(metric.name for metric, _ in asked))
        sizes = crew(lambda factor, pair: factor * len(pair.a.vectors), 2, [pair for _, pair in asked], 1)
        for (_, pair), size in zip(asked, sizes, strict=True):
            pair.memo.once(dict)["size"] = size

    def broken(asked, crew):
        raise MemoryError("no room")

    metrics = [
        Declared(name, Pair, lambda pair: pair.memo.once(dict)["size"], traits=Traits(together=function))
        for name, function in (("x", together), ("y", together), ("z", broken))
    ]
    specs, _ = models(3)
    how = {"reference": specs[2], "metrics": "x,y,z", "resamples": 0, "plugins": [Plugin(metrics=metrics)]}
    records = evaluate(specs[:2], [corpus("c.csv", TEXTS)], **how).records
    assert calls == [["x", "x", "y", "y"]]
    assert one(records, metric="y", model=specs[1])["value"] == 600
    assert one(records, metric="z", model=specs[1])["status"] == "error"


def test_vectors_whose_width_shows_only_in_encoding_are_held_to_the_memory_limit():
    model = SimpleNamespace(
        layers=["static"],
        identify=lambda: Identity("wide"),
        encode=lambda stimuli, layers: {"static": np.ones((len(stimuli), 50_000), np.float32)},
    )
    backend = SimpleNamespace(name="wide", options={}, open=lambda target, settings: model)
    how = {"reference": "random:", "max_memory": 0.05, "plugins": [Plugin(backends=[backend])]}
    records = evaluate(["wide:"], [corpus("c.csv", TEXTS[:40])], **how).records
    assert {record["status"] for record in records} == {"error"}
    assert all("raise --max-memory" in str(record) for record in records)


def test_more_items_than_time_allows_are_refused_while_planning():
    data = Sentences([Condition(None, sentences(100_001))])
    task = Task(name="huge", load=lambda request: data, metrics=["rsa"], main=[Main("rsa")])
    with pytest.raises(UsageError, match="limit is 100,000 items"):
        evaluate(["bow:"], ["huge"], reference="random:", plugins=[Plugin(tasks=[task])])
