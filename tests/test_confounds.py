import os
from pathlib import Path

import pytest
import tiny
from click.testing import CliRunner
from running import read_folder

from align_eval import evaluate
from align_eval._cli import main
from align_eval._papers.confounds import overlap, sense_counts, tokens_per_item, without_markers
from align_eval.core import Tokens

WORDNET = Path(os.environ.get("WNSEARCHDIR", "/usr/share/wordnet"))
SHANI = "mccloskey78+rosch73+rosch75"


@pytest.fixture(autouse=True)
def _in_a_folder_of_tasks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("WNSEARCHDIR", raising=False)
    Path("a.csv").write_text("item,category\nsaw,tool\naxes,tool\nice cream,food\nblorp,food\n")
    Path("b.csv").write_text("item,category\nsaw,tool\nSaws,tool\ngeese,bird\n")
    Path("de.csv").write_text("item,category\nHammer,Werkzeug\nsaw,Werkzeug\nGans,Vogel\n")


@pytest.fixture
def wordnet(tmp_path):
    """Made-up entries in WordNet's format."""
    files = {
        "index.noun": "  1 A licence\nax n 1 1 @ 1 0 01\naxe n 1 1 @ 1 0 01\naxis n 2 0 2 0 02 03\n"
        "goose n 1 0 1 0 04\nice_cream n 1 0 1 0 05\nsaw n 2 2 @ ~ 2 0 06 07\n",
        "noun.exc": "axes ax axe axis\ngeese goose\n",
        "index.verb": "saw v 1 0 1 0 06\nsee v 3 1 @ 3 1 08 09 10\n",
        "verb.exc": "saw see\n",
    }
    (folder := tmp_path / "dict").mkdir()
    for part in ("noun", "verb", "adj", "adv"):
        for name in (f"index.{part}", f"{part}.exc"):
            (folder / name).write_text(files.get(name, ""))
    return folder


def confounds(command, status=0, env=None):
    result = CliRunner().invoke(main, ["confounds", *command.split()], env=env, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def written(metric, *fields):
    records = [record for record in read_folder("results") if record["metric"] == metric]
    return {tuple(record[field] for field in fields or ("task",)): record for record in records}


def test_senses_are_distinct_synsets_of_every_base_form_and_part_of_speech(wordnet):
    expected = {"saw": 6, "Saws": 3, "axes": 3, "geese": 1, "Ice Cream": 1, "seeing": 3, "blorp": 0, "1": 0}
    assert sense_counts(expected, wordnet) == expected


def test_markers_are_stripped_before_vocabularies_are_compared():
    one = without_markers(["house", "##house", "##s", "#", "Cat"])
    other = without_markers(["Ġhouse", "▁house", "house</w>", "s", "cat", "ĊĊ", "▁"])
    assert (one, other) == ({"house", "s", "#", "Cat"}, {"house", "s", "cat"})
    assert overlap(one, other).value == 2 / 5


def test_an_item_without_tokens_is_not_a_count_of_zero():
    known, unknown = Tokens(pieces="<ab>", pooled=[1, 2]), Tokens(pieces="?", pooled=[], unknown=[0])
    score = tokens_per_item([known, unknown])
    assert (score.value, score.n, score.coverage, score.details["with_unknown"]) == (2, 1, 0.5, 1)
    assert tokens_per_item([unknown]).value is None


def test_polysemy_is_recorded_for_each_task_and_for_their_distinct_words(wordnet):
    confounds("--model random: --tasks concepts:b.csv,concepts:a.csv", env={"WNSEARCHDIR": str(wordnet)})
    records = written("polysemy")
    assert records["concepts:a.csv",]["value"] == pytest.approx((6 + 3 + 1) / 3)
    both = records["concepts:a.csv+concepts:b.csv",]
    assert (both["model"], both["main"], both["n"], both["value"]) == ("wordnet", False, 5, 14 / 5)
    assert both["details"] == {
        "coverage": 5 / 6,
        "median": 3,
        "histogram": {"1": 2, "3": 2, "6": 1},
        "not_in_wordnet": 1,
        "most_senses": {"saw": 6, "saws": 3, "axes": 3, "geese": 1, "ice cream": 1},
        "paper_mean": 13 / 6,
        "tasks": ["concepts:a.csv", "concepts:b.csv"],
    }


def test_what_does_not_apply_gets_a_reason_and_no_number(wordnet):
    confounds(f"--model random: --tasks concepts:de.csv --wordnet {wordnet}")
    reasons = {record["metric"]: record["reason"] for record in read_folder("results") if not record["value"]}
    assert "only 1 of 3" in reasons["polysemy"]
    assert "no tokenizer" in reasons["tokens_per_item"]


def test_another_languages_lookalikes_stay_out_of_the_pooled_polysemy(wordnet):
    confounds(f"--model random: --tasks concepts:a.csv,concepts:b.csv,concepts:de.csv --wordnet {wordnet}")
    scored = {task for (task,), record in written("polysemy").items() if record["status"] == "ok"}
    assert scored == {"concepts:a.csv", "concepts:b.csv"}


@pytest.mark.parametrize(("protocol", "space"), [("paper", ""), ("fair", " ")])
def test_tokens_follow_the_protocol_and_need_no_weights(protocol, space):
    for kind in ("gpt2", "bert"):
        (tiny.save(Path(kind), kind) / "model.safetensors").write_text("not weights")
    Path("c.csv").write_text("item,category\nThe,x\nsaw,x\ntable,y\n")
    command = f"--model hf:./gpt2 --model hf:./bert --tasks concepts:c.csv --protocol {protocol}"
    confounds(command)
    result = confounds(command)  # which replaces its own lines
    assert len(read_folder("results")) == 4
    assert "wordnet-base" in result.stderr

    words = ["The" if protocol == "paper" else "the", "saw", "table"]
    expected = sum(len(tiny.tokenizer().tokenize(space + word)) for word in words) / 3
    assert [record["value"] for record in written("tokens_per_item", "model").values()] == [expected] * 2
    overlaps = written("vocabulary_overlap", "model", "reference")
    assert {pair: record["value"] for pair, record in overlaps.items()} == {
        ("hf:./gpt2", "hf:./bert"): 1,
        ("hf:./bert", "hf:./gpt2"): 1,
    }


def test_confounds_and_scores_of_one_task_share_a_folder():
    def score():
        evaluate("bow:", "concepts:a.csv", metrics="ami", resamples=0, output_path="results")

    score()
    confounds("--model bow: --tasks concepts:a.csv")
    assert written("ami")
    score()
    assert written("tokens_per_item")
    assert not Path("results/replaced").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--tasks concepts:a.csv --wordnet nowhere", "wordnet-base"),
        ("--tasks corpus:s.txt", "holds sentences"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(options, message):
    Path("s.txt").write_text("\n".join(f"This is sentence {i}." for i in range(30)))
    assert message in confounds(f"--model random: {options}", status=2).stderr
    assert not Path("results").exists()


@pytest.mark.data
def test_tokens_per_item_match_the_papers_table_1():
    confounds("--model hf:bert-base-uncased --model hf:gpt2 --protocol paper")
    records = written("tokens_per_item", "model", "task")
    assert records["hf:bert-base-uncased", SHANI]["value"] == pytest.approx(1.65, abs=0.05)
    assert records["hf:gpt2", SHANI]["value"] == pytest.approx(2.30, abs=0.05)
    assert records["hf:gpt2", SHANI]["n"] == 943


@pytest.mark.data
def test_polysemy_matches_the_papers_appendix_i():
    confounds(f"--model random: --wordnet {WORDNET} --protocol paper")
    record = written("polysemy")[SHANI,]
    details = record["details"]
    assert record["n"] + details["not_in_wordnet"] == 943
    assert (details["median"], round(details["paper_mean"], 2)) == (2, 3.47)
    assert details["most_senses"].items() >= {"Running": 52, "Saw": 28, "Block": 28}.items()
