"""`align-eval stimuli derive`, with the real spaCy and Wuggy."""

import json
import re
import sys

import pytest
from click.testing import CliRunner

from align_eval._cli import main
from align_eval.core import Request, Undefined
from align_eval.registry import Registry
from align_eval.tasks import _build
from align_eval.tasks._english.off_manifold import Tagged, form

KEPT = ["Zorblatt's old dogs weren't chasing an elephant.", "The old baker quickly sold 12 loaves, and left."]
SENTENCES = [KEPT[0], "Rain fell on the roof.", KEPT[1]]


def derive(folder, *options, lines=SENTENCES):
    (folder / "in.txt").write_text("\n".join(lines))
    arguments = ["stimuli", "derive", str(folder / "in.txt"), "--output-path", str(folder / "out"), *options]
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def read(folder, family, condition):
    task = Registry().tasks[f"{family}:"]
    path = folder / "out" / family / f"{condition}.csv"
    return task.load(Request(path=str(path), options=task.options)).conditions[-1]


@pytest.fixture(scope="module")
def derived(tmp_path_factory):
    folder = tmp_path_factory.mktemp("derive")
    result = derive(folder)
    assert result.exit_code == 0, result.stderr
    return folder, result, json.loads((folder / "out" / "report.json").read_text())


@pytest.mark.data
def test_jabberwocky_keeps_function_words_inflections_and_capitals(derived):
    folder, _, report = derived
    new = report["pseudowords"]
    assert read(folder, "corpus", "jabberwocky").texts == [
        f"{new['zorblatt'].capitalize()}'s {new['old']} {new['dogs']} weren't {new['chasing']} "
        f"an {new['elephant']}.",
        f"The {new['old']} {new['baker']} {new['quickly']} {new['sold']} 12 {new['loaves']}, "
        f"and {new['left']}.",
    ]
    shapes = {"dogs": "...s", "chasing": "....ing", "quickly": ".....ly", "elephant": "[aeiou].{7}"}
    assert all(re.fullmatch(shape, new[word]) for word, shape in shapes.items())
    assert len({*new, *new.values()}) == 2 * len(new)


@pytest.mark.data
@pytest.mark.parametrize(
    "condition", ["scrambled", "word_list", "jabberwocky", "nonword_list", "noun", "verb", "adjective"]
)
def test_every_condition_loads_as_pairs_and_as_a_corpus_of_the_same_sentences(derived, condition):
    pairs = read(derived[0], "pairs", condition)
    assert pairs.texts == read(derived[0], "corpus", "sentence").texts == KEPT
    assert pairs.perturbed == read(derived[0], "corpus", condition).texts
    assert not set(pairs.perturbed) & set(KEPT)


@pytest.mark.data
def test_a_sentence_that_lacks_a_form_is_reported_with_its_place_and_the_reason(derived):
    _, result, report = derived
    assert report["skipped"] == [{"origin": "line 2", "text": SENTENCES[1], "reason": "no adjective"}]
    assert "line 2 is left out: no adjective" in result.stderr
    assert "Derived 2 of 3 sentences" in result.stdout


@pytest.mark.data
def test_fewer_conditions_keep_more_sentences_and_the_seed_fixes_their_forms(derived, tmp_path):
    assert derive(tmp_path, "--conditions", "nonword_list").exit_code == 0
    first, _, last = read(tmp_path, "corpus", "nonword_list").texts
    assert [first, last] == read(derived[0], "corpus", "nonword_list").texts
    assert [path.name for path in (tmp_path / "out" / "pairs").iterdir()] == ["nonword_list.csv"]


@pytest.mark.data
def test_nothing_is_written_if_no_sentence_is_left(tmp_path):
    result = derive(tmp_path, lines=["It is."])
    assert (result.exit_code, (tmp_path / "out").exists()) == (2, False)
    assert "no content word" in result.stderr


@pytest.mark.data
def test_a_missing_spacy_model_is_named_with_the_command_that_installs_it(tmp_path, monkeypatch):
    monkeypatch.setattr("align_eval.tasks._build.derive.MODEL", "en_absent_sm")
    result = derive(tmp_path)
    assert result.exit_code == 2
    assert "python -m spacy download en_absent_sm" in result.stderr


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    for name in ("derive", "pseudowords"):
        monkeypatch.delitem(sys.modules, f"align_eval.tasks._build.{name}", raising=False)
        monkeypatch.delattr(_build, name, raising=False)
    monkeypatch.setitem(sys.modules, "wordfreq", None)
    result = derive(tmp_path)
    assert result.exit_code == 2
    assert "pip install 'align-eval[stimuli]'" in result.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--conditions", "noun,jaberwocky"], "Did you mean jabberwocky?"),
        (["--task-arg", "text_colum=x"], "Did you mean text_column?"),
        (["--task-arg", "encoding=utf-16"], "in.txt"),
    ],
)
def test_bad_options_are_refused(tmp_path, options, message):
    result = derive(tmp_path, *options)
    assert (result.exit_code, (tmp_path / "out").exists()) == (2, False)
    assert message in result.stderr


def test_a_folder_with_files_in_it_is_left_alone(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "report.json").write_text("mine")
    assert derive(tmp_path).exit_code == 2
    assert (tmp_path / "out" / "report.json").read_text() == "mine"


def test_a_pseudoword_takes_the_case_of_each_word_that_it_replaces():
    sentence = Tagged("Cats love CATS, not cats.", ["NOUN", "VERB", "NOUN", "PART", "NOUN"])
    assert form("jabberwocky", sentence, {"cats": "zibs", "love": "mave"}, 0) == "Zibs mave ZIBS, not zibs."


@pytest.mark.parametrize(
    ("condition", "reason"),
    [("jabberwocky", "no pseudoword for 'run'"), ("noun", "no noun"), ("scrambled", "no words to reorder")],
)
def test_a_form_that_cannot_be_made_says_why(condition, reason):
    with pytest.raises(Undefined, match=reason):
        form(condition, Tagged("Run!", ["VERB"]), {}, 0)
