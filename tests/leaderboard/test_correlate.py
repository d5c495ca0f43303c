import json

import numpy as np
import pytest
from saved_forms import FORMS

from align_eval.tasks._user.by_model import numbers_by_model

# Table 5 of Shani et al., arXiv:2505.17117
L = [1.930, 1.982, 1.876, 2.071, 2.382, 2.263, 1.905, 1.714, 2.319, 1.348, 1.320, 2.372, 2.467]
MMLU = [0.433, 0.469, 0.454, 0.597, 0.366, 0.565, 0.678, 0.603, 0.700, 0.647, 0.679, 0.512, 0.723]


@pytest.fixture
def report(cli, tmp_path):
    def run(folder, against, *options):
        result = cli("correlate", folder, "--against", against, "--output-path", tmp_path, *options)
        return json.loads((tmp_path / "correlation.json").read_text()), result

    return run


def test_the_papers_table_5(report, record, folder_of, tmp_path):
    objective = {"metric": "l_objective", "params": {"partition": "human", "beta": 1.0}, "main": False}
    folder = folder_of(*(record(f"hf:m{i}", value, **objective) for i, value in enumerate([*L, 9.0])))
    rows = [f"m{i},7B,{value}" for i, value in enumerate(MMLU)]
    (table := tmp_path / "mmlu.csv").write_text(
        "\n".join(["Model,Size,MMLU", *reversed(rows), "other,1B,0.1"])
    )
    stored, result = report(folder, table, "--metric", "l_objective")
    (found,) = stored["correlations"]
    assert (found["pearson_r"], found["pearson_p"], found["n"]) == pytest.approx(
        (-0.202, 0.508, 13), abs=0.001
    )
    gaps = np.argsort(np.argsort(L)) - np.argsort(np.argsort(MMLU))
    assert found["spearman_rho"] == pytest.approx(1 - 6 * (gaps**2).sum() / (13**3 - 13))
    for text in ("-0.202", "No MMLU for: hf:m13", "No score for: other", "'7B' is not a number"):
        assert text in result.output
    assert "r = -0.202" in (tmp_path / "correlation.svg").read_text()


def test_sizes_with_tasks_averaged(report, record, folder_of):
    scores = [
        record(f"m{i}", i / 10 + offset, task=task, about={"parameters": 10**i, "control": i == 4})
        for i in range(1, 6)
        for task, offset in (("rosch75", 0.0), ("rosch73", 0.2))
    ]
    stored, _ = report(folder_of(*scores[:-1]), "parameters", "--task", "shani")
    raw, logarithmic = stored["correlations"]
    assert [point["y"] for point in raw["points"].values()] == pytest.approx([0.2, 0.3, 0.4])
    assert raw["pearson_r"] == pytest.approx(np.corrcoef([10, 100, 1000], [1, 2, 3])[0, 1])
    assert logarithmic["pearson_r"] == pytest.approx(1)
    assert stored["left_out"] == {"m4": "it is a control", "m5": "it has no such score on every task"}


@pytest.mark.parametrize(
    ("options", "chosen"),
    [
        ("--task words --metric ami", "ami at layer peak"),
        ("--task words --metric ami --layer 1", "ami at layer 1"),
        ("--task words --metric l_objective", "l_objective partition=kmeans k=human beta=1.0 at layer peak"),
        (
            "--task words --metric l_objective --param partition=human --param beta=1",
            "l_objective partition=human",
        ),
        (
            "--task corpus --reference second --protocol fair --metric rsa",
            "rsa at the main layer, against second, centre=standardise",
        ),
    ],
)
def test_options_choose_one_score_of_a_real_run(cli, results, tmp_path, options, chosen):
    (table := tmp_path / "t.csv").write_text("model,x\nclear,1\nnoisy,2\nflat,4\nstep20,3\n")
    assert cli("correlate", results, "--against", table, *options.split()).stdout.startswith(chosen)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ("model,x\na,1\nb,2\nc,3", "--layer 1", "Several scores fit"),
        ("model,x\na,1\nb,2\nc,3", "--metric amy", "Did you mean ami?"),
        ("model,x\na,1\nb,2", "--metric ami", "fewer than 3"),
        ("model,x\na,1\nb,1\nc,1", "--metric ami", "constant"),
        ("model,x\na,1\nhf:a,2", "--metric ami", "hf:a twice"),
        ("name,x\na,1", "--metric ami", "column named 'model'"),
        ("model,x\na,high", "--metric ami", "no column of numbers"),
        ("model,x\na,0.4\nb,-99\nc,0.6", "--metric ami", "row 3 ('-99'): x looks like a code"),
        ("model,x\na,1,25\nb,2,5\nc,3,75", "--metric ami", "more cells than the header"),
        ("", "--metric ami", "is empty"),
    ],
)
def test_bad_input_is_refused(cli, record, folder_of, tmp_path, table, options, message):
    scores = [record(f"hf:{model}", 0.1 + i / 10) for i, model in enumerate("abc")]
    folder = folder_of(*scores, *(record("hf:a", 0.2, metric=m, layer=1, main=False) for m in ("ami", "nmi")))
    (path := tmp_path / "t.csv").write_text(table)
    assert message in cli("correlate", folder, "--against", path, *options.split(), status=2).stderr


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_a_table_as_spreadsheets_save_it(tmp_path, separator):
    text = "Model,MMLU score,\r\nhf:a,0.25,\r\n,,\r\nhf:b,0.5,\r\n".replace(",", separator)
    (path := tmp_path / "t.csv").write_bytes(text.encode("utf-8-sig"))
    assert numbers_by_model(str(path), {}).to_dict() == {"MMLU score": {"hf:a": 0.25, "hf:b": 0.5}}


@pytest.mark.parametrize("form", ["title.xlsx", "semicolons.csv", "pandas index.tsv", "clean.jsonl"])
def test_the_table_is_read_as_a_tasks_is(report, record, folder_of, tmp_path, form):
    content = FORMS[form]([["model", "MMLU"], ["a", 0.25], ["b", 0.5], ["c", -99], ["d", 0.375]])
    (path := tmp_path / form).write_bytes(content.encode() if isinstance(content, str) else content)
    folder = folder_of(*(record(f"hf:{model}", i / 10) for i, model in enumerate("abcd")))
    (found,) = report(folder, path, "--task-arg", "missing=-99")[0]["correlations"]
    assert found["pearson_r"] == pytest.approx(np.corrcoef([0.25, 0.5, 0.375], [0, 1, 3])[0, 1])
