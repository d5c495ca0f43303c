"""Intervals and chance levels, against their definitions and against simulations with known truth."""

import itertools

import numpy as np
import pytest
from oracles import related
from running import Plugin, corpus, npz, one, sentences
from scipy import stats

from align_eval import evaluate
from align_eval.core import Pair, Score
from align_eval.harness._score.estimates import over_model_pairs


class Probe:
    """A plugin's metric: the correlation of the first columns. The second column numbers the items."""

    name, takes, invariances = "probe", Pair, ()

    def __init__(self):
        self.seen = []

    def score(self, pair):
        self.seen.append((pair.a.vectors[:, 1].astype(int), pair.b.vectors[:, 1].astype(int)))
        return np.corrcoef(pair.a.vectors[:, 0], pair.b.vectors[:, 0])[0, 1]


def probed(n, metric, **options):
    texts, rng = sentences(n), np.random.default_rng(0)
    x = rng.normal(size=n)
    y = x + rng.normal(size=n)
    a, b = (npz(f"{name}.npz", texts, np.column_stack([v, np.arange(n)])) for name, v in (("a", x), ("b", y)))
    plugins = [Plugin(metrics=[metric])]
    results = evaluate(
        [b], [corpus("c.csv", texts)], reference=a, metrics=f"{metric.name},rsa", plugins=plugins, **options
    )
    return results, x, y


def test_a_plugins_metric_gets_the_interval_and_chance_that_the_definitions_give():
    results, x, y = probed(101, probe := Probe())
    values = [np.corrcoef(x[a], y[b])[0, 1] for a, b in probe.seen]
    permuted, halves = probe.seen[1:-32], probe.seen[-32:]
    assert all(sorted(b) == a.tolist() == list(range(101)) != b.tolist() for a, b in permuted)
    for (first, same), (second, _) in zip(halves[::2], halves[1::2], strict=True):
        assert sorted([*first, *second]) == list(range(101))
        assert first.tolist() == same.tolist() == sorted(first)
        assert (len(first), len(second)) == (51, 50)
    error = np.sqrt(np.mean((np.array(values[-32::2]) - values[-31::2]) ** 2) / 4)
    record = one(results, metric="probe")
    assert [record["ci_low"], record["ci_high"]] == pytest.approx(
        stats.t.interval(0.95, 16, values[0], error), abs=1e-6
    )
    assert record["chance"] == pytest.approx(np.mean(values[1:-32]), abs=1e-6)


def test_above_2000_items_there_are_four_splits_and_one_permutation():
    probed(2001, probe := Probe())
    assert [len(a) for a, _ in probe.seen] == [2001] * 2 + [1001, 1000] * 4


def test_the_halves_follow_the_seed():
    probes = [Probe(), Probe(), Probe()]
    for probe, seed in zip(probes, (0, 0, 1), strict=True):
        probed(40, probe, seed=seed)
    first, again, other = (probe.seen[-1][0].tolist() for probe in probes)
    assert first == again != other


@pytest.mark.parametrize(
    ("score", "status", "reason"),
    [
        (lambda pair: 1 / 0, "error", "ZeroDivisionError"),
        (lambda pair: float("nan"), "not_applicable", "no finite value"),
        (lambda pair: [Score(None, reason="too odd")], "not_applicable", "too odd"),
    ],
)
def test_a_metric_that_fails_costs_only_its_own_row(score, status, reason):
    metric = Probe()
    metric.score = score
    results, *_ = probed(40, metric)
    assert (one(results, metric="probe")["status"], len(results.records)) == (status, 2)
    assert reason in one(results, metric="probe")["reason"]


def test_a_metric_that_needs_more_than_half_the_items_has_a_value_and_no_interval():
    texts = sentences(12)
    a, b = (npz(f"{i}.npz", texts, x) for i, x in enumerate(related(12)))
    (record,) = evaluate([b], [corpus("c.csv", texts)], reference=a, metrics="procrustes")
    assert (record["status"], record["ci_low"]) == ("ok", None)


def test_sem_over_pairs_and_jackknife_over_models():
    quality = dict(zip("abcde", [0.1, 0.2, 0.25, 0.4, 0.45], strict=True))
    values = {
        (one, other): quality[one] + quality[other] for one, other in itertools.permutations(quality, 2)
    }
    found = over_model_pairs(values)
    assert found.sem == pytest.approx(
        stats.sem([sum(two) for two in itertools.combinations(quality.values(), 2)])
    )
    # The mean over pairs is twice the mean over models, whose jackknife error is its SEM.
    assert found.jackknife_se == pytest.approx(2 * stats.sem(list(quality.values())))
    assert found.jackknife_se > found.sem
