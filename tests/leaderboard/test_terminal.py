"""The table that a run prints."""

import re

import pytest

from align_eval import Results


def column(text, title):
    header, rule, *rows = text.split("\n\n")[0].splitlines()[1:]
    spans = {header[slice(*found.span())].strip(): found.span() for found in re.finditer("-+", rule)}
    return [row[slice(*spans[title])].strip() for row in rows]


def test_a_first_run_has_a_legend_an_overall_score_and_the_next_command(cli, tmp_path):
    text = cli(
        "--model", "bow:", "--reference", "random:", "--resamples", 1, "--output-path", tmp_path
    ).stdout
    assert re.search(r"(?m)^ami +Adjusted mutual information", text)
    assert re.search(r"(?m)^Adjusted +.*0 is chance", text)
    assert "not ranked" not in text
    assert text.endswith("align-eval --model bow: --tasks human\n")


def test_it_ends_with_the_suites_overall_and_domain_scores(record, suite):
    suites = [suite(Words="x y", Brain="z"), suite("part", Words="x y")]
    records = [
        record("a", value, task=task, suites=suites)
        for task, value in zip("xyz", (0.2, 0.4, 0.7), strict=True)
    ]
    last = repr(Results(records)).split("\n\n")[-1]
    assert last.startswith("Overall: mine")
    assert [column(last, title) for title in ("Score", "Words", "Brain")] == [["0.500"], ["0.300"], ["0.700"]]


def test_models_go_as_on_the_board(record):
    error = {"better": "lower", "perfect": 0.0, "chance": 2.0, "metric_description": "An error."}
    text = repr(Results([record("a", 1.5, **error), record("b", 0.5, **error)]))
    assert (column(text, "Model"), column(text, "Adjusted")) == (["b", "a"], ["0.750", "0.250"])
    assert "An error. Lower is better." in text


@pytest.mark.parametrize("against", ["data", "model"])
def test_a_sweep_is_in_the_order_of_its_layers(record, against):
    values = {10: 0.5, 2: 0.9, "static": 0.6, 0: 0.1}
    records = [
        record("a", value, layer=at, against=against, main=against == "model" and at == 10)
        for at, value in values.items()
    ]
    assert column(repr(Results(records)), "Layer") == ["static", "0", "2", "10"]
