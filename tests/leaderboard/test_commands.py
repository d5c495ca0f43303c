import shlex

from running import read_folder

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
