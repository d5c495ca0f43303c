import pytest
from scipy.stats import sem

from align_eval._papers.alignment_figures import figure_3
from align_eval._results import ResultSet
from align_eval.leaderboard._figures.frame import frame_of

LOCAL = {("a", "b"): 0.1, ("b", "a"): 0.1, ("a", "c"): 0.2, ("b", "c"): 0.6}


@pytest.fixture
def drawn(record, folder_of):
    def scores(model, reference, value, task, centre="none", **fields):
        common = {"task": task, "against": "model", "reference": reference, "layer": 5, **fields}
        common["settings"] = {"centre": centre}
        yield record(model, value, metric="nw_rsa", params={"weights": "knn", "k_prop": 0.05}, **common)
        yield record(model, value + 0.3, metric="rsa", main=False, **common)

    def draw(task):
        records = [each for pair, value in LOCAL.items() for each in scores(*pair, value, task)]
        records += scores("a", "b", -0.2, task, "items")
        records += scores("bow:", "a", -0.5, task, about={"control": True})
        return list(figure_3(frame_of(ResultSet.merged([folder_of(*records)]))))

    return draw


def test_each_centring_is_the_mean_over_distinct_pairs_without_controls(drawn):
    (chart,) = drawn("nwrsa_web")
    ours = chart.data.query("panel == 'Binary weights' and not control").set_index(["series", "role"])
    assert ours.y.to_dict() == pytest.approx(
        {
            ("nwrsa_web, centre=none, pairs: 3", ""): 0.3,
            ("nwrsa_web, centre=none, pairs: 3", "global"): 0.6,
            ("nwrsa_web, centre=items, pairs: 1", ""): -0.2,
            ("nwrsa_web, centre=items, pairs: 1", "global"): 0.1,
        }
    )
    assert ours.high["nwrsa_web, centre=none, pairs: 3", ""] == pytest.approx(0.3 + sem([0.1, 0.2, 0.6]))


def test_the_papers_values_are_marked_beside_its_corpora_only(drawn):
    (chart,) = drawn("nwrsa_web")
    assert sorted(chart.data.query("panel == 'Binary weights' and control").y) == [0.10, 0.31, 0.53]
    assert drawn("my_corpus") == []
