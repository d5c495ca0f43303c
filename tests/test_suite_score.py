"""A suite's score in real runs: one layer, the same in `Results.scores()`, the terminal and the board."""

import csv
import io
from dataclasses import replace

import numpy as np
import pytest
from running import cli, norms, npz, one, table
from scipy import stats

import align_eval
from align_eval._results import Record, ResultSet
from align_eval.core import Suite, UsageError
from align_eval.registry import Registry

COLUMNS, WORDS, TRUTH = norms()
FIRST, SECOND = np.triu_indices(30, 1)
UNIT = TRUTH / np.linalg.norm(TRUTH, axis=1, keepdims=True)


class Offer:
    """A suite of two domains: categories with typicality, which weigh three times as much, and similarity."""

    def __init__(self, folder, **suite):
        self.folder, self.suite = folder, suite

    @align_eval.hookimpl
    def align_eval_tasks(self):
        tasks, pairs = Registry().tasks, [[WORDS[i] for i in side] for side in (FIRST, SECOND)]
        files = {
            "concepts": table(self.folder / "kinds.csv", **COLUMNS),
            "similarity": table(
                self.folder / "alike.csv",
                word1=pairs[0],
                word2=pairs[1],
                similarity=(UNIT[FIRST] * UNIT[SECOND]).sum(axis=1).round(3),
            ),
        }
        for kind, path in files.items():
            load = tasks[f"{kind}:"].load
            yield replace(
                tasks[f"{kind}:"],
                name=path.stem,
                load=lambda request, load=load, path=path: load(replace(request, path=str(path))),
            )

    @align_eval.hookimpl
    def align_eval_suites(self):
        domains = {"Kinds": {"kinds": 1}, "Likeness": {"alike": 1}}
        yield Suite(name="mine", domains=domains, weights={"Kinds": 3}, **self.suite)


def model(folder, name, noise):
    """Layer 1 is the best overall. Layer 2 is the best on the words that are rated for similarity."""
    scale = np.ones((3, len(WORDS), 1)) * np.array([4, 1, 6])[:, None, None] * noise
    scale[2, :30] = 0
    vectors = TRUTH + scale * np.random.default_rng(1).normal(size=(3, *TRUTH.shape))
    return {"spec": npz(folder / f"{name}.npz", WORDS, vectors), "name": name}


def run(folder, noises, resamples=4, tasks="mine", **suite):
    models = [model(folder, name, noise) for name, noise in noises.items()]
    options = {"resamples": resamples, "output_path": str(folder / "results")}
    return align_eval.evaluate(models, tasks, plugins=[Offer(folder, **suite)], **options)


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    folder = tmp_path_factory.mktemp("suite")
    return folder / "results", run(folder, {"a": 0.6, "b": 1.0})


def at(results, name, layer):
    """AMI, typicality and similarity, whose chance levels are 0."""
    metrics = ("ami", "typicality_rho", "similarity_rho")
    return [one(results, model=name, metric=metric, params={}, layer=layer) for metric in metrics]


WEIGHTS = np.array([3 / 8, 3 / 8, 1 / 4])


def literal(results, name, layer):
    return WEIGHTS @ [record["value"] for record in at(results, name, layer)]


def test_the_score_is_that_of_the_best_single_layer_wherever_it_is_shown(both):
    folder, results = both
    by_layer = [literal(results, "a", layer) for layer in range(3)]
    similarity = one(results, model="a", metric="similarity_rho", main=True)
    assert (np.argmax(by_layer), similarity["details"]["layer"]) == (1, 2)
    scores = results.scores("a")
    assert scores["mine"] == pytest.approx(by_layer[1])
    assert scores["alike/similarity_rho"] == similarity["value"]

    rows = csv.DictReader(io.StringIO(cli("leaderboard", folder, "--format", "csv").stdout))
    row = one(rows, task="Overall", model="a")
    ami, typicality, rho = (record["value"] for record in at(results, "a", 1))
    assert row["layer"] == "1"
    found = [float(row[name]) for name in ("value", "Kinds", "Likeness")]
    assert found == pytest.approx([by_layer[1], (ami + typicality) / 2, rho])
    line = next(line for line in repr(results).splitlines()[-2:] if " a " in line)
    assert line.split()[2:4] == ["1", f"{by_layer[1]:.3f}"]


def test_the_paired_difference_adds_a_tasks_scores_split_by_split_and_the_tasks_as_independent(both):
    _, results = both
    a, b = ResultSet(Record.read_all(results)).suite_scores()
    halves = [np.array([r["details"]["halves"] for r in at(results, s.model, s.layer)]) for s in (a, b)]
    gaps = WEIGHTS[:, None] * np.diff((halves[0] - halves[1]).reshape(3, -1, 2))[..., 0]
    variances = np.mean(np.array([gaps[0] + gaps[1], gaps[2]]) ** 2, axis=1) / 4
    freedom = variances.sum() ** 2 / (variances**2 / 4).sum()
    margin = stats.t.ppf(0.975, freedom) * np.sqrt(variances.sum())
    assert a.minus(b) == pytest.approx(
        (literal(results, "a", a.layer) - literal(results, "b", b.layer), margin)
    )
    assert a.at(2).value == pytest.approx(literal(results, "a", 2))


def test_part_of_a_suite_has_a_score_only_if_that_is_asked_for(both):
    alike = ResultSet(Record.read_all(both[1])).where(lambda r: (r.task, r.model) == ("alike", "a"))
    assert alike.suite_scores() == []
    (score,) = alike.suite_scores(["alike"])
    assert (score.layer, score.value) == (2, pytest.approx(at(both[1], "a", 2)[2]["value"]))


def test_without_resamples_the_scores_are_the_same(both, tmp_path):
    assert run(tmp_path, {"a": 0.6}, resamples=0).scores() == pytest.approx(both[1].scores("a"))


def test_without_resamples_a_chance_level_is_estimated_only_where_a_suite_needs_it():
    def chances(tasks):
        results = align_eval.evaluate("bow:", tasks, reference="random:", resamples=0)
        return results, {record["metric"] for record in results if record["chance"] not in (None, 0)}

    results, estimated = chances("starter")
    assert (estimated, chances("starter_sentences")[1]) == ({"nw_rsa"}, set())
    scores, chance = results.scores(), one(results, metric="nw_rsa", main=True)["chance"]
    concepts = (scores["starter_concepts/ami"] + scores["starter_concepts/typicality_rho"]) / 2
    sentences = (scores["starter_sentences/nw_rsa"] - chance) / (1 - chance)
    assert chance == pytest.approx(-0.6, abs=0.05)
    assert scores["starter"] == pytest.approx((concepts + sentences) / 2)


def test_a_suite_may_count_each_tasks_own_main_score(tmp_path):
    results = run(tmp_path, {"a": 0.6}, resamples=0, one_layer=False)
    scores, chance = results.scores(), one(results, metric="ami", main=True)["chance"]
    assert chance > 0  # that of the best of several layers
    ami = (scores["kinds/ami"] - chance) / (1 - chance)
    # The file has no static layer, so the model has no main score for typicality, which counts as chance.
    assert scores["mine"] == pytest.approx(3 / 8 * ami + scores["alike/similarity_rho"] / 4)


def test_main_scores_without_their_layers_make_no_overall_score(both):
    mains = ResultSet(Record.read_all(both[1])).where(lambda record: record.is_headline)
    score = mains.suite_scores()[0]
    assert score.value is None
    assert "same layers" in score.doubt


def test_scores_of_several_models_need_a_name(both):
    with pytest.raises(UsageError, match="Name one of them: a, b"):
        both[1].scores()
    with pytest.raises(UsageError, match="model 'c'"):
        both[1].scores("c")
