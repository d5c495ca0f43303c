"""Figures that a plugin adds, with the example and the columns that the manual gives."""

import re
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import pytest

from align_eval._results import ResultSet
from align_eval.core import Chart, Figure
from align_eval.leaderboard._figures.catalogue import charts
from align_eval.leaderboard._tables.board import Board
from align_eval.registry import Registry

MANUAL = (Path(__file__).parents[2] / "docs/plugins.md").read_text("utf-8").partition("### Figures")[2]
EXAMPLE = re.findall(r"(?s)```python\n(.*?)```", MANUAL)[0]


@pytest.fixture
def draw(record, against_panel, folder_of):
    """Draws the figures on two models' scores, under both protocols and under two centrings."""
    folder = folder_of(
        record("a", 0.5, chance=0.1),
        record("b", 0.3, chance=0.2),
        record("a", 0.4, protocol="paper"),
        record("a", 7.0, metric="letters", main=False),
        *against_panel("a", 0.3),
        *against_panel("a", 0.7, settings={"centre": "none"}),
    )
    return lambda *figures: {
        chart.name: chart for chart in charts(Board(ResultSet.merged([folder])), figures)
    }


def every_row(scores):
    return [Chart("mine", "Mine", "", "strips", scores.assign(x=scores.series))]


def test_the_manuals_example_draws_what_it_says(draw):
    exec(EXAMPLE, vars(plugin := ModuleType("plugin")))
    data = draw(Registry([plugin]).figures["above_chance"])["above_chance_fair"].data
    assert list(data.x) == ["a", "b"]
    assert [*data.y, *data.low] == pytest.approx([0.4, 0.1, 0.35, 0.05])


def test_installed_it_adds_files_and_a_figure_on_the_page(cli, record, folder_of, tmp_path, monkeypatch):
    (tmp_path / "chance_figure.py").write_text(EXAMPLE)
    (info := tmp_path / "chance_figure-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: chance_figure\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[align_eval]\nchance = chance_figure\n")
    monkeypatch.syspath_prepend(tmp_path)
    cli("leaderboard", folder_of(record("a", 0.5)), "--format", "html", "--output-path", tmp_path / "site")
    title = "Main scores above chance (fair protocol)"
    assert title in (tmp_path / "site/figures/above_chance_fair.svg").read_text()
    assert (tmp_path / "site/figures/above_chance_fair.pdf").read_bytes().startswith(b"%PDF")
    assert title in (tmp_path / "site/index.html").read_text()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {"mine_fair": {0.5, 0.3, 7.0}, "mine_paper": {0.4}}),
        ({"scope": "model"}, {"mine_items": {0.3}, "mine_none": {0.7}}),
        ({"scope": "all"}, {"mine": {0.5, 0.3, 7.0, 0.4, 0.7}}),
        ({"own_metrics": ["letters"]}, {"mine": {7.0}}),
    ],
)
def test_the_keywords_choose_the_scores_of_each_call(draw, options, expected):
    drawn = draw(Figure("mine", every_row, **options))
    assert {name: set(drawn[name].data.y.round(9)) for name in drawn.keys() - draw().keys()} == expected


def test_a_figures_own_metrics_go_to_no_other(draw):
    drawn = draw(Figure("mine", every_row), Figure("letters", lambda scores: [], own_metrics=["letters"]))
    assert set(drawn["mine_fair"].data.metric) == {"ami"}


def test_the_scores_have_exactly_the_columns_of_the_manual(draw):
    table = MANUAL.partition("| Columns of the scores")[2].partition("\n\n")[0]
    named = {name for row in table.splitlines()[2:] for name in re.findall(r"`(\w+)`", row.split("|")[1])}
    assert set(draw(Figure("mine", every_row))["mine_fair"].data.columns) == named | {"x"}


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda scores: scores.absent, "no attribute 'absent'"),
        (lambda scores: [scores], "iterable of Chart"),
        (lambda scores: [Chart("bad", "", "", "line", scores)], "Did you mean lines"),
        (lambda scores: [Chart("bad", "", "", "lines", scores)], "needs the columns x and y"),
    ],
)
def test_a_figure_that_fails_is_named_and_costs_no_other(draw, caplog, function, cause):
    sound = Figure("mine", every_row)
    assert list(draw(Figure("faulty", function), sound)) == list(draw(sound))
    assert "'faulty'" in caplog.text and cause in caplog.text


def test_a_chart_cannot_take_the_file_of_another(draw, caplog):
    def thief(scores):
        return [Chart("matrix_none", "Mine", "", "strips", scores.assign(x=scores.series))]

    assert draw(Figure("mine", thief, scope="all"))["matrix_none"].title == "Model by model (centre=none)"
    assert "has the name matrix_none" in caplog.text


def test_finding_the_figures_imports_neither_pandas_nor_matplotlib():
    script = (
        "import sys; from align_eval.registry import Registry; "
        "print(bool(Registry().figures), {'pandas', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "True set()"
