import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import tiny
from running import read_folder

import align_eval
from align_eval._results import Record
from align_eval.leaderboard._commands import reproducing


def test_a_rows_command_reproduces_that_row_and_no_other(cli, results, tmp_path):
    words, texts = (results.parent / name for name in ("words.csv", "texts.csv"))
    options = (
        "--task-arg kmeans_seeds=1 --task-arg centre=none --protocol fair --seed 3 --limit 18 --resamples 1"
    )
    options += " --model random:4 --model bow: --reference random:1 --reference random:2"
    cli(
        "run",
        *options.split(),
        "--tasks",
        f"concepts:{words},corpus:{texts}",
        "--output-path",
        tmp_path / "all",
    )

    def untyped(folder):
        return [row | {"provenance": row["provenance"] | {"command": None}} for row in read_folder(folder)]

    for at, task in enumerate((f"concepts:{words}", f"corpus:{texts}")):
        own = [row for row in untyped(tmp_path / "all") if (row["model"], row["task"]) == ("random:4", task)]
        command = reproducing([Record.read(row) for row in own if row["main"]][:1])
        cli(*shlex.split(command)[1:], "--output-path", tmp_path / str(at))
        assert untyped(tmp_path / str(at)) == own


def scores_by_command(command, folder):
    """Runs it as a reader would, in a shell, and gives the main scores."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    subprocess.run(
        f"{command} --output-path {folder}", shell=True, check=True, env=os.environ | {"PATH": path}
    )
    return [row["value"] for row in read_folder(folder) if row["main"]]


@pytest.mark.slow
def test_the_command_runs_with_references_that_have_names(results, tmp_path):
    models = [{"spec": f"bow:{seed}", "name": f"words {seed}"} for seed in range(3)]
    corpus = f"corpus:{results.parent / 'texts.csv'}"
    run = align_eval.evaluate(models=models, reference="peers", tasks=corpus, resamples=0)
    records = [Record.read(row) for row in run.records]
    mains = [record for record in records if record.main and record.model == "words 0"]
    command = reproducing(mains[-1:], known={record.model: record for record in records})
    assert scores_by_command(command, tmp_path) == pytest.approx([mains[-1].value])


def test_a_reference_that_the_records_only_name_is_never_taken_for_another_model(record):
    scored = record("a", 0.5, against="model", reference="mine", panel="custom")
    scored["provenance"]["reference"] = "its weights"
    namesake = Record.read(record("mine", 0.5, about={"spec": "hf:other"}))
    comment, command = reproducing([Record.read(scored)], known={"mine": namesake}).splitlines()
    assert comment.startswith('# The records do not say which model the reference "mine" is')
    assert "hf:other" not in command


@pytest.mark.slow
def test_the_command_runs_with_a_named_reference_that_has_options(results, tmp_path):
    corpus = f"corpus:{results.parent / 'texts.csv'}"
    folder = tiny.save(tmp_path / "model", "bert")
    reference = {"spec": f"untrained:{folder}", "name": "it's ours", "options": {"seed": 3}}
    run = align_eval.evaluate(models="bow:", reference=[reference, "bow:1"], tasks=corpus, resamples=0)
    mains = [Record.read(row) for row in run.records if row["main"]]
    assert scores_by_command(reproducing(mains), tmp_path / "again") == pytest.approx(
        [main.value for main in mains]
    )
