"""What users made with commit 33887f5 still opens, runs and scores the same. See released/make_released.py."""

import json
import shutil
from pathlib import Path

import make_released
import pytest
from running import cli, holds, key, one, read_folder

from align_eval import compare, evaluate
from align_eval._results import Record

RELEASED = Path(__file__).parent / "released"


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASED, tmp_path / "released"))
    monkeypatch.setenv("ALIGN_EVAL_CACHE_DIR", "cache")


def as_written(folder):
    return [
        json.loads(line)
        for file in sorted(Path(folder).glob("*.jsonl"))
        for line in file.read_text().splitlines()
    ]


def samples(folder):
    return {file.name: json.loads(file.read_text()) for file in Path(folder).glob("samples/*.json")}


@pytest.mark.parametrize("name", make_released.RUNS)
def test_records_open_whole(name):
    assert holds(read_folder(f"results/{name}"), as_written(f"results/{name}"))


@pytest.mark.parametrize(
    "name", [pytest.param("words", marks=pytest.mark.slow), "concepts", "sentences", "plugin"]
)
def test_a_rerun_encodes_nothing_gives_the_same_results_and_passes_the_gate(name, monkeypatch):
    monkeypatch.delattr("align_eval.harness._encode.EncodeJob.run")
    centre = {"centre": "items"} if name == "sentences" else None
    results = make_released.run(name, output_path="new", task_args=centre)
    new = {key(record): record for record in results}
    for old in as_written(f"results/{name}"):
        del old["provenance"]["versions"]
        # It permuted only one model of the two, and estimated chance levels that are known to be 0.
        if name == "sentences" or old["metric"] in ("ami", "ari", "typicality_rho"):
            del old["chance"]
        assert holds(new[key(old)], old), key(old)
    now = samples("new")
    for file, rows in samples(f"results/{name}").items():
        assert all(any(holds(row, old) for row in now[file]) for old in rows[::7])
    assert compare(f"results/{name}", "new").passed


def test_the_board_and_correlate_read_released_records():
    assert "trigrams:64" in cli("leaderboard", "results").stdout
    cli("correlate", "results/plugin", "--against", "widths.csv", "--output-path", "new")
    new, old = (json.loads(Path(path).read_text()) for path in ("new/correlation.json", "correlation.json"))
    assert holds(new, old)


def test_released_confounds_are_drawn_beside_their_tasks_scores():
    cli("leaderboard", "results/concepts", "confounds", "--format", "figures", "--output-path", "figures")
    assert {"tokens_per_item", "ami_by_layer_paper"} <= {path.stem for path in Path("figures").iterdir()}


def test_released_stimulus_files_are_scored():
    tasks = "pairs:derived/pairs/scrambled.csv,corpus:derived/corpus/scrambled.csv"
    results = evaluate("bow:", tasks, reference="bow:1", metrics="rsa", resamples=0)
    assert [(record["status"], record["n"]) for record in results] == [("ok", 4)] * 2


def test_linear_predictivity_by_generalised_cross_validation_is_marked_as_superseded():
    line = one(
        as_written("results/sentences"), task="starter_sentences", reference="panel", metric="procrustes"
    )
    assert not Record.read(line).provenance.superseded
    assert "cross-validation" in Record.read(line | {"metric": "linear_predictivity"}).provenance.superseded
