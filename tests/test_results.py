"""The record's type, the index over records, and the rule that nothing else reads a record by its keys."""

import json
import re
from pathlib import Path

import pytest
from running import Plugin, Spy, corpus, sentences

import align_eval
from align_eval._results import Record, ResultSet
from align_eval._text import text_table
from align_eval.core import UsageError

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="module")
def lines(tmp_path_factory):
    task = corpus(tmp_path_factory.mktemp("texts") / "texts.csv", sentences(30))
    options = {"reference": ["spy:r1", "spy:r2"], "layers": "all", "resamples": 2, "log_samples": True}
    return align_eval.evaluate("spy:a", task, plugins=[Plugin(backends=[Spy()])], **options).records


def test_a_record_keeps_every_key_and_adds_none(lines):
    line = lines[0] | {"later": 1, "details": lines[0]["details"] | {"own": [2], "k": 3}}
    assert Record.read(line).to_dict() == line
    assert json.loads(json.dumps(lines)) == lines


def test_a_plugins_detail_of_another_type_is_kept_as_its_own(lines):
    details = Record.read(lines[0] | {"details": {"noise_ceiling": "high", "word_overlap": 0.1}}).details
    assert (details.noise_ceiling, details.word_overlap, details.own) == (
        None,
        0.1,
        {"own_noise_ceiling": "high"},
    )


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"n": "30"}, "its n is '30'"),
        ({"chance": float("inf")}, "its chance is inf"),
        ({"against": "people"}, "its against is 'people'"),
        ({"details": {"halves": [0.1, "0.2"]}}, "its details.halves is '0.2'"),
        ({"details": {"coverage": None}}, "its details.coverage is None"),
        ({"health": {"stimuli": 30}}, "it has no health.vectors"),
        ({"provenance": {}}, "its provenance is incomplete"),
        ({"provenance": []}, "another form"),
    ],
)
def test_a_value_of_another_type_is_refused_by_name(lines, change, fault):
    with pytest.raises(UsageError, match=re.escape(fault)):
        Record.read(lines[0] | change)


def test_the_index_gives_a_means_parts_and_its_curve(lines):
    results = ResultSet(Record.read_all(lines))
    (main,) = results.where(lambda record: record.main)
    parts = results.parts(main)
    assert [part.reference for part in parts] == ["spy:r1", "spy:r2"]
    assert main.value == pytest.approx((parts[0].value + parts[1].value) / 2)
    assert [(record.layer, record.reference) for record in results.curve(main)] == [
        (at, "panel") for at in range(3)
    ]
    assert results.last_layer(main) == 2
    assert {(r.layer, r.reference) for r in results.at_main_layers().without_panel_parts()} == {(1, "panel")}


def test_the_manuals_example_is_a_record():
    example = re.search(r"```json\n(.*?)```", (ROOT / "docs" / "results.md").read_text(), re.DOTALL)[1]
    assert Record.read(json.loads(example)).main


def test_nothing_outside_the_records_folder_reads_a_record_by_key():
    by_key = re.compile(
        r"""\[["'](details|provenance)["']\]|(?<!estimate)\.(details|provenance)(\[|\.get\()"""
    )
    sources = [path for path in (ROOT / "align_eval").rglob("*.py") if path.parent.name != "_results"]
    assert len(sources) > 100
    assert [path.name for path in sources if by_key.search(path.read_text(encoding="utf-8"))] == []


def test_wide_characters_keep_a_tables_columns_aligned():
    assert text_table([["Model", "n"], ["模型", "1"]], ["n"]).splitlines() == [
        "Model  n",
        "-----  -",
        "模型   1",
    ]
