"""`--format model-card`, read back by huggingface_hub."""

import pytest
import yaml
from huggingface_hub import ModelCard

from align_eval._results import read_file
from align_eval.leaderboard._published import FILE

METADATA = """\
# Typed by the model's author.
language: [no, 'en']
version: 1.10
model-index:
- name: mine
  results:
  - task: {type: STS}
    dataset: {type: mteb/sts12, name: STS12}
    metrics:
    - {type: spearman, value: 0.71, note: theirs}

# Not ours to change.
license: mit
"""
TEXT = "# Modèle\n\nSome text.\n\n---\n\nMore text.\n"
CARD = f"---\n{METADATA}---\n{TEXT}"


@pytest.fixture
def write(cli, folder_of, record, suite, tmp_path):
    """Adds scores to a card with the given contents, and returns the file."""

    def run(contents=None, value=0.5, *more, status=0):
        if contents is not None:
            (tmp_path / "README.md").write_bytes(contents)
        about = {"suites": [suite(Words="rosch75") | {"one_layer": False}], "details": {"layer": 0}}
        records = [
            record("hf:/home/me/mine", value, **about),
            record("bow:", 0.1, about={"control": True}, **about),
            *more,
        ]
        arguments = ["--format", "model-card", "--output-path", tmp_path]
        printed = cli("leaderboard", folder_of(*records), *arguments, status=status)
        return printed.output if status else tmp_path / "README.md"

    return run


def results_of(path):
    return [(r.dataset_config, r.metric_type, r.metric_value) for r in ModelCard.load(path).data.eval_results]


def test_a_new_card_has_the_table_and_the_metadata_and_no_path(write):
    card = ModelCard.load(path := write())
    assert results_of(path) == [("mine", "overall", 0.5), ("rosch75", "ami", 0.5)]
    assert card.data.model_name == "mine" and "/home" not in card.content
    assert card.data.eval_results[1].metric_args == {
        "ci_low": 0.45,
        "ci_high": 0.55,
        "chance": 0,
        "layer": "0",
    }
    assert "0.500 | 0.450 to 0.550" in card.text


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_the_rest_of_a_card_stays_and_a_second_run_replaces_only_its_own(write, newline, encoding):
    path = write(CARD.replace("\n", newline).encode(encoding))
    first = path.read_bytes() + f"{newline}Added since.{newline}".encode()
    write(first, 0.7)
    assert results_of(path) == [(None, "spearman", 0.71), ("mine", "overall", 0.7), ("rosch75", "ami", 0.7)]
    assert path.read_bytes().count(newline.encode()) == path.read_bytes().count(b"\n")
    text = path.read_text("utf-8")
    assert text.startswith("---\n" + METADATA.partition("model-index")[0])
    assert f"\n\n# Not ours to change.\nlicense: mit\n---\n{TEXT}" in text and "0.500" not in text
    theirs = yaml.safe_load(METADATA)["model-index"][0]["results"][0]
    assert yaml.safe_load(text.split("---")[1])["model-index"][0]["results"][0] == theirs
    assert write(value=0.5).read_bytes() == first


@pytest.mark.parametrize(
    "start",
    ["", "---\n---\n", "\n---\nlicense: mit\n---  \n", "---\nmodel-index:\n- name: x\n  results: []\n---\n"],
)
def test_a_card_may_have_little_metadata_or_none(write, start):
    path = write((start + TEXT.rstrip()).encode())
    assert len(results_of(path)) == 2 and TEXT in ModelCard.load(path).text


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (CARD.encode("utf-16"), "only UTF-8"),
        (b"---\nlicense: [mit\n---\n", "flow sequence"),
        (b"---\nA title\n---\n", "not a YAML mapping"),
        (b"---\n{license: mit}\n---\n", "at the start of a line"),
        (b"---\nmodel-index: none\n---\n", "not a list of models"),
        (b"<!-- align-eval: start -->\nMy own text.\n", "once each"),
    ],
)
def test_a_card_that_could_be_harmed_is_left_as_it_is(write, tmp_path, contents, cause):
    assert cause in write(contents, status=2)
    assert (tmp_path / "README.md").read_bytes() == contents


def test_a_doubtful_score_is_shown_with_its_reason_and_stays_out_of_the_metadata(write, record):
    doubtful = record("hf:/home/me/mine", 0.9, task="men", details={"degenerate": "every vector is the same"})
    path = write(None, 0.5, doubtful)
    assert "every vector is the same" in path.read_text() and len(results_of(path)) == 2


def test_with_published_the_card_has_the_rank(cli, folder_of):
    published = [record.to_dict() for record in read_file(FILE) if record.task == "men"]
    best = max((record for record in published if record["main"]), key=lambda record: record["value"])
    mine = best | {"model": "mine", "value": 0.999}
    card = cli("leaderboard", folder_of(mine), "--format", "model-card", "--published").stdout
    assert f"| 1 of {sum(record['main'] for record in published) + 1} " in card


def test_one_of_several_models_must_be_chosen(cli, folder_of, record):
    arguments = ["leaderboard", folder_of(record("a", 0.3), record("b", 0.4)), "--format", "model-card"]
    assert "--model from: a, b" in cli(*arguments, status=2).output
    (result,) = ModelCard(cli(*arguments, "--model", "b").stdout).data.eval_results
    assert result.metric_value == 0.4
