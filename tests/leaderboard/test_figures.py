import re
import shutil
from functools import partial
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

from align_eval._results import ResultSet
from align_eval.leaderboard._figures.catalogue import charts
from align_eval.leaderboard._figures.charts import render
from align_eval.leaderboard._tables.board import Board
from align_eval.metrics import rsa
from align_eval.registry import Registry


def charts_of(records):
    return charts(Board(records), Registry().figures.values())


@pytest.fixture(scope="module")
def records(results):
    return ResultSet.merged([results])


@pytest.fixture(scope="module")
def drawn(records):
    return {chart.name.removesuffix("_fair"): chart for chart in charts_of(records)}


@pytest.fixture
def data_of(folder_of, caplog):
    """Each figure's data. Every figure is drawn too."""

    def draw(*records):
        found = charts_of(ResultSet.merged([folder_of(*records)]))
        assert "Skipped" not in caplog.text
        assert all(render(chart, "svg") for chart in found)
        return {chart.name: chart.data for chart in found}

    return draw


def values(records, **fields):
    return [
        row.value for row in records if all(getattr(row, name) == value for name, value in fields.items())
    ]


@pytest.mark.slow
def test_a_figure_is_drawn_when_its_records_are_there(drawn, results):
    assert list(drawn) == [
        *(
            "ami_by_layer",
            "typicality_rho_by_layer",
            "scores_by_step",
            "frontier",
            "beta",
            "readouts",
            "seeds",
            "dynamics",
        ),
        *("dynamics_by_layer", "nw_rsa", "equivalence", "equivalence_by_depth", "counterfactual"),
        *("counterfactual_by_depth", "matrix", "layer_by_layer"),
    ]
    assert all(b"<svg" in render(chart, "svg")[0] for chart in drawn.values())
    assert [chart.name for chart in charts_of(ResultSet.merged([results / "frontier"]))] == [
        "frontier_fair",
        "beta_fair",
    ]


def test_files_are_the_same_every_time(drawn):
    svg, pdf = render(drawn["beta"], "svg", "pdf")
    assert pdf.startswith(b"%PDF")
    assert b"CreationDate" not in pdf
    assert render(drawn["beta"], "svg", "pdf") == [svg, pdf]


def test_the_frontier_marks_people_and_the_control(drawn, records):
    data = drawn["frontier"].data.query("panel == 'words: L' and control")
    assert sorted(data.query("role == ''").x) == list(range(2, 24))
    human = values(records, model="random:", layer="peak", params={"partition": "human", "beta": 1.0})
    assert data.query("role == 'people'")[["x", "y"]].to_numpy().tolist() == [[3, pytest.approx(human[0])]]


def test_the_gap_in_l_at_each_beta(drawn, records):
    human, kmeans = (
        values(records, model="random:", layer="peak", params={**params, "beta": 2.0})[0]
        for params in ({"partition": "human"}, {"partition": "kmeans", "k": 3})
    )
    assert list(drawn["beta"].data.query("control and x == 2").y) == pytest.approx([human - kmeans])


def test_the_default_readout_fills_the_free_cell(drawn):
    default = drawn["readouts"].data.query("condition == ''")
    assert default[["x", "series"]].to_numpy().tolist() == [['"This is a {word}. "', "mean"]] * 2


def test_checkpoints_go_in_numeric_order(drawn, records):
    curve = drawn["dynamics"].data.query("ylabel == 'Peak AMI'")
    assert list(curve.x) == [0, 20, 100]
    assert list(curve.y) == [
        values(records, model=f"step{n}", metric="ami", layer="peak")[0] for n in (0, 20, 100)
    ]
    assert list(drawn["dynamics_by_layer"].data.series.unique()) == ["step0", "step20", "step100"]


def test_only_checkpoints_make_a_training_run(data_of, record):
    names = [
        "hf:pythia@step1000",
        "hf:pythia@step512-tokens2B",
        "hf:MiniLM-L6",
        "hf:MiniLM-L12",
        "hf:x/ckpt-1",
    ]
    data = data_of(*(record(name, 0.5, details={"layer": 1}) for name in names))["dynamics_fair"]
    assert list(data.x.unique()) == [512, 1000]


def test_the_step_is_a_field_and_a_name_such_as_step_80_gives_one(data_of, record, suite):
    def checkpoint(name, value, **fields):
        return record(name, value, details={"layer": 1}, suites=[suite(Words="rosch75")]) | fields

    drawn = data_of(
        checkpoint("late, epoch 1", 0.6, run="mine", step=900),
        checkpoint("early, epoch 2", 0.2, run="mine", step=30),
        checkpoint("step 80", 0.3),
        checkpoint("step 160", 0.4),
    )
    for name in ("scores_by_step_fair", "overall_mine_fair_by_step"):
        assert drawn[name][["series", "x", "y"]].to_numpy().tolist() == [
            ["mine", 30, 0.2],
            ["mine", 900, 0.6],
            ["step", 80, 0.3],
            ["step", 160, 0.4],
        ]


def test_bars_average_over_pairs_at_the_penultimate_layer(drawn, records):
    perturbed = {"task": "pairs", "metric": "cf_rsa", "condition": "perturbed"}
    each = [
        np.mean(
            [values(records, model=model, layer=layer, reference=other, **perturbed) for other in references]
        )
        for model, layer in (("noisy", 1), ("flat", "static"), ("bow:", "static"))
        for references in [("clear", "second", "third")]
    ]
    bars = drawn["counterfactual"].data.query("x == 'pairs: perturbed'").set_index("series").y
    assert bars.to_dict() == pytest.approx(
        {"mean of the models": np.mean(each[:2]), "bow: (control)": each[2]}
    )


def test_nw_rsa_has_global_and_chance_lines(drawn):
    data = drawn["nw_rsa"].data.query("panel == 'corpus: knn' and not control")
    assert data.role.value_counts().to_dict() == {"": 6, "chance": 6, "global": 1}
    assert data.query("role == 'chance'").y.max() < -0.3


def test_limited_runs_and_disputed_scores_are_not_mixed_in(data_of, record):
    def sized(model, value, **fields):
        return record(model, value, about={"parameters": 10**8}, **fields)

    limited = [sized(model, 0.9, limit=9, data_hash="bbbb") for model in "abcd"]
    data = data_of(sized("a", 0.5), sized("b", 0.1), sized("b", 0.2), *limited)["ami_by_size_fair"]
    assert data[["series", "x", "y"]].to_numpy().tolist() == [["a", 1e8, 0.5]]


def test_the_overall_score_by_size_joins_the_sizes_of_each_family(data_of, record, suite):
    ladders = [
        [("hf:lab/Tiny2-135M", "llama"), ("hf:Tiny2-1.7B", "llama")],
        [("hf:distilnet", "net"), ("hf:net", "net"), ("hf:net-medium", "net")],
        [("hf:enc-base-uncased", "bert"), ("hf:enc-large-uncased", "bert")],
        [("ours small", "bert"), ("ours XL", "bert")],
    ]
    alone = [("hf:Tiny2-360M-Instruct", "llama"), ("st:enc-base-uncased", "bert"), ("hf:net-xl", "other")]
    sized = partial(record, suites=[suite(Words="rosch75")])
    models = [model for ladder in (*ladders, alone) for model in ladder]
    found = data_of(
        *(
            sized(name, 0.3 + at / 100, about={"architecture": kind, "parameters": 10**7 * (at + 1)})
            for at, (name, kind) in enumerate(models)
        ),
        sized("static:words", 0.35),
        sized("random:", 0.01, about={"control": True}),
    )
    for name in ("overall_mine_fair_by_size", "ami_by_size_fair"):
        joined = found[name].query("size_family != ''").sort_values("x").groupby("size_family", sort=False)
        assert joined.model.agg(list).tolist() == [[name for name, _ in ladder] for ladder in ladders]
    data = found["overall_mine_fair_by_size"].set_index("model")
    assert data.loc["hf:net", ["x", "y"]].tolist() == [4e7, pytest.approx(0.33)]
    assert np.isnan(data.x["static:words"])
    assert data.ylabel.iloc[0].endswith("the best control has 0.010")


def test_many_checkpoints_leave_the_leaders_in_the_overall_figure(folder_of, record, suite):
    values = {f"step {n}": 0.9 - n / 1000 if n in (21, 22, 23) else n / 200 for n in range(80)}
    folder = folder_of(
        *(record(name, value, suites=[suite(Words="rosch75")]) for name, value in values.items())
    )
    drawn = {chart.name: chart for chart in charts_of(ResultSet.merged([folder]))}
    models = list(drawn["overall_mine_fair"].data.model)
    assert models[:3] == ["step 21", "step 22", "step 23"]
    assert {"step 0", "step 79"} < set(models)
    assert f"Of 80 models, {len(models)} are drawn" in drawn["overall_mine_fair"].caption
    assert len(drawn["overall_mine_fair_by_step"].data) == 80


def test_no_name_runs_off_a_figure_or_over_another(folder_of, record, suite, monkeypatch):
    long = "hf:laboratory/" + "continued-pretraining-" * 4 + "of-the-big-model-"
    names = [f"{long}{end}" for end in "ab"] + [f"hf:model-number-{n}" for n in range(14)]
    records = [
        record(
            name,
            0.5 - at / 100,
            suites=[suite(Words="rosch75")],
            about={"parameters": 10**8 + 10**6 * at**2},
            **fields,
        )
        for at, name in enumerate(names)
        for fields in ({}, *({"layer": n, "depth": n / 2, "main": False} for n in range(3)))
    ]
    figures = []
    monkeypatch.setattr(
        Figure, "savefig", lambda figure, *_, **__: figures.append(figure) or figure.draw_without_rendering()
    )
    for chart in charts_of(ResultSet.merged([folder_of(*records)])):
        render(chart, "svg")
    assert len(figures) == 4
    for figure in figures:
        texts = {
            t.get_text().replace("\n", ""): t
            for t in figure.findobj(Text)
            if t.get_visible() and t.get_text().startswith("hf:")
        }
        assert set(texts) == set(names)
        boxes = [text.get_window_extent() for text in texts.values()]
        assert all(figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max) for box in boxes)
        assert [box.count_overlaps(boxes) for box in boxes] == [1] * len(names)


def test_a_smaller_board_removes_the_earlier_ones_figures_and_no_other_file(cli, record, folder_of, tmp_path):
    def draw(*metrics):
        folder = folder_of(
            *(record("a", 0.5, metric=metric, about={"parameters": 10**8}) for metric in metrics)
        )
        cli("leaderboard", folder, "--format", "figures", "--output-path", tmp_path / "figures")
        return {path.name for path in (tmp_path / "figures").iterdir()}

    assert {"old_by_size_fair.svg", "old_by_size_fair.pdf"} < draw("ami", "old")
    shutil.copy(tmp_path / "figures" / "old_by_size_fair.pdf", tmp_path / "figures" / "kept.pdf")
    (tmp_path / "figures" / "mine.svg").write_text("<svg/>")
    assert draw("ami") == {"ami_by_size_fair.svg", "ami_by_size_fair.pdf", "kept.pdf", "mine.svg"}


def test_languages(data_of, record):
    spanish = record("a", 0.3, task="rosch75_es", authorship="model-translated")
    data = data_of(record("a", 0.5), record("b", 0.6), spanish)["languages_fair"]
    assert dict(zip(data.x, data.y, strict=True)) == {"English": 0.5, "Spanish (model-translated)": 0.3}


@pytest.mark.parametrize(
    ("name", "conditions"),
    [("perturbation", ["intact", "paraphrase"]), ("off_manifold", ["sentence", "jabberwocky"])],
)
def test_depth_curves_average_models_of_any_depth(data_of, record, name, conditions):
    common = {"task": "t", "metric": "rsa", "reference": "r", "against": "model"}
    found = data_of(
        *(
            record(
                model,
                slope * at / last,
                layer=at,
                depth=at / last,
                condition=c,
                main=at == last - 1,
                **common,
            )
            for model, last, slope in (("a", 2, 0.2), ("b", 3, 0.6))
            for at in range(last + 1)
            for c in conditions
        )
    )
    assert list(found[name].x) == [f"t: {condition}" for condition in conditions]
    curves = found[f"{name}_by_depth"]
    assert list(curves.y) == pytest.approx(list(0.4 * curves.x))


def test_confounds(data_of, record):
    static = {"main": False, "layer": "static"}
    counts = {"tasks": ["x", "y"], "histogram": {"1": 3, "2": 1}}
    found = data_of(
        record("a", 1.25, metric="tokens_per_item", task="x+y", details=counts, **static),
        record(
            "a",
            1.0,
            metric="tokens_per_item",
            task="x",
            details={"tasks": ["x"], "histogram": {"1": 2}},
            **static,
        ),
        record("wordnet", 1.25, metric="polysemy", task="x+y", details=counts, **static),
        record(
            "a", 0.3, metric="vocabulary_overlap", task="vocabulary", reference="b", against="model", **static
        ),
    )
    assert {name: list(data.y) for name, data in found.items()} == {
        "tokens_per_item": [0.75, 0.25],
        "polysemy": [0.75, 0.25],
        "vocabulary_overlap": [0.3],
    }


def test_any_task_against_data_gets_its_score_by_layer_with_bands_and_ceiling(data_of, record):
    common = {"task": "mine", "metric": "new/score", "reference": "brain", "details": {"noise_ceiling": 0.8}}
    layers = [record("a", at / 10 + 0.1, layer=at, depth=at / 2, main=False, **common) for at in range(3)]
    other = [each | {"params": {"vectors": "raw"}} for each in layers]
    flat = record("flat", 0.25, layer="static", stands_for="peak", **common)
    one_layer = record("slim", 0.2, layer=1, depth=0.5, main=False, **common)
    data = data_of(*layers, *other, record("a", 0.28, **common), flat, one_layer)["new_score_by_layer_fair"]
    assert "slim" not in set(data.model)
    curve = data.query("model == 'a'")[["x", "low", "y", "high"]].to_numpy(float)
    assert curve == pytest.approx(
        np.array([[0, 0.05, 0.1, 0.15], [0.5, 0.15, 0.2, 0.25], [1, 0.25, 0.3, 0.35]])
    )
    assert dict(data[data.x.isna()][["role", "y"]].to_numpy()) == {"": 0.25, "noise ceiling": 0.8}


def test_the_heat_map_holds_every_pair_of_layers(drawn, results):
    noisy, clear = (
        np.load(results.parent / f"{name}.npz")["vectors"][:, 27:67] for name in ("noisy", "clear")
    )
    table = drawn["layer_by_layer"].data.pivot(index="x", columns="series", values="y")
    assert table.to_numpy() == pytest.approx(
        np.array([[rsa(a, b, centre="standardise") for a in clear] for b in noisy]), abs=1e-5
    )


def test_a_model_has_one_colour_in_every_figure(drawn):
    def colours(name, model):
        place = list(drawn[name].colours).index(model)
        groups = ElementTree.fromstring(render(drawn[name], "svg")[0]).iterfind(".//{*}g[@id]")
        marks = b"".join(ElementTree.tostring(g) for g in groups if g.get("id").startswith(f"model-{place}-"))
        return set(re.findall(rb"stroke: (#\w{6})", marks))

    assert len(colours("frontier", "flat") - {b"#000000"}) == 1
    assert colours("frontier", "flat") - {b"#000000"} == colours("seeds", "flat") != colours("seeds", "clear")


def test_settings_are_drawn_apart(data_of, against_panel):
    found = data_of(*against_panel("a", 0.3), *against_panel("a", 0.7, settings={"centre": "none"}))
    assert {name: set(data.y) for name, data in found.items()} == {
        "matrix_items": {0.3},
        "matrix_none": {0.7},
    }
