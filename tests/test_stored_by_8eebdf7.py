"""What users stored with commit 8eebdf7 opens whole. See released/8eebdf7/make_8eebdf7.py."""

import gzip
import json
import shlex
import shutil
from pathlib import Path

import make_8eebdf7
import pytest
from running import cli, holds, one, read_folder

from align_eval import compare
from align_eval._results import ResultSet, result_files
from align_eval._results.files import read_with_samples
from align_eval.core import UsageError
from align_eval.leaderboard._tables.board import Board

RELEASED = Path(__file__).parent / "released"


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASED, tmp_path / "released") / "8eebdf7")
    monkeypatch.setenv("ALIGN_EVAL_CACHE_DIR", "cache")


@pytest.mark.parametrize("name", make_8eebdf7.RUNS)
def test_records_and_per_item_results_open_whole(name):
    (file,) = result_files(f"results/{name}")
    records = [record.to_dict() for record in read_with_samples(file)]
    assert holds(records, [json.loads(line) for line in gzip.decompress(file.read_bytes()).splitlines()])
    written = [
        row
        for path in file.parent.glob("samples/*")
        for row in json.loads(gzip.decompress(path.read_bytes()))
    ]
    read = [record | sample for record in records for sample in record.get("samples", ())]
    assert holds(read, written)
    assert bool(written) == (name != "concepts_paper")


@pytest.mark.parametrize("name", ["concepts_paper", "sentences"])
def test_where_no_main_score_is_redefined_a_rerun_encodes_nothing_and_passes_the_gate(name, monkeypatch):
    monkeypatch.delattr("align_eval.harness._encode.EncodeJob.run")
    comparison = compare(f"results/{name}", make_8eebdf7.run(name))
    assert comparison.passed
    assert comparison.changes
    assert all(abs(change.difference) < 1e-6 for change in comparison.changes)


def test_ratings_keep_their_values_and_vectors_but_their_halves_are_not_paired_with_new_ones(monkeypatch):
    monkeypatch.delattr("align_eval.harness._encode.EncodeJob.run")
    old, new = read_folder("results/ratings"), make_8eebdf7.run("ratings")
    assert [record["value"] for record in new] == pytest.approx([record["value"] for record in old], abs=1e-6)
    with pytest.raises(UsageError, match="came from other halves"):
        compare("results/ratings", new)


def test_an_export_gives_the_scores_of_its_model():
    (export,) = Path("vectors").iterdir()
    new = make_8eebdf7.run("concepts_paper", models=f"npz:{export}")
    old = read_folder("results/concepts_paper")
    assert [record["value"] for record in new] == pytest.approx([record["value"] for record in old], abs=1e-6)


def test_concept_scores_of_the_former_fair_are_not_gated_and_the_gate_says_what_to_run():
    make_8eebdf7.run("concepts", output_path="new")
    refused = cli("compare", "results/concepts", "new")
    assert refused.exit_code == 2
    assert "an earlier one (vectors not standardised) in OLD" in refused.stderr
    assert cli(*shlex.split(refused.stderr.splitlines()[-1])[1:]).exit_code == 0
    assert cli("compare", "new-baseline", "new").exit_code == 0


def test_nor_is_a_map_that_did_not_standardise():
    with pytest.raises(UsageError, match="vectors not standardised"):
        compare("results/sentences", make_8eebdf7.run("sentences"), metrics="procrustes")


def test_a_baseline_under_a_former_default_passes_with_the_flags_that_the_gate_names():
    with pytest.raises(UsageError, match=r"run NEW with --protocol paper$"):
        compare("results/concepts_paper", make_8eebdf7.run("concepts"))
    with pytest.raises(UsageError, match=r"run NEW with --task-arg centre=items$"):
        compare("results/pairs", make_8eebdf7.run("pairs"))
    assert compare("results/pairs", make_8eebdf7.run("pairs", task_args={"centre": "items"})).passed


def test_the_board_keeps_the_former_fair_in_tables_of_its_own():
    make_8eebdf7.run("concepts", models={"spec": "npz:../layers.npz", "name": "new"}, output_path="new")
    tables = Board(ResultSet.merged(["results/concepts", "new"])).tasks
    found = [
        ("definition=superseded" in table.qualifiers, [row.model for row in table.rows]) for table in tables
    ]
    assert sorted(found) == [(False, ["new"])] * 2 + [(True, ["npz:../layers.npz"])] * 2


def test_a_rerun_into_the_folder_sets_aside_the_redefined_scores_alone():
    old = one(read_folder("results/sentences"), metric="procrustes")
    make_8eebdf7.run("sentences", output_path="results/sentences")
    assert one(read_folder("results/sentences"), metric="procrustes")["value"] != old["value"]
    (archive,) = Path("results/sentences/replaced").iterdir()
    assert json.loads(archive.read_text()) == old
