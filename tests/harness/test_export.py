"""`align-eval export`: the vectors, read back through `npz:`, give the model's own scores."""

import numpy as np
import pytest
import tiny
from running import Plugin, cli, corpus, norms, sentences, table

import align_eval
from align_eval.core import Main, Norms, Readout, Task
from align_eval.harness._evaluate import make_plan
from align_eval.harness._export import export

WORDS = ["cat", "dog", "bird", "table", "apple", "chair", "red", "saw"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return f"hf:{tiny.save(tmp_path_factory.mktemp('model'), 'gpt2')}"


def concepts(folder):
    columns = norms(n=24, k=3)[0]
    return (
        f"concepts:{table(folder / 'norms.csv', **columns | {'item': [w.title() for w in columns['item']]})}"
    )


def perturbed(folder):
    return f"pairs:{table(folder / 'pairs.csv', text=sentences(20), perturbed=sentences(20, 'or not'))}"


def word_pairs(folder):
    first, second = zip(*((a, b) for a in WORDS for b in WORDS if a < b), strict=True)
    return f"similarity:{table(folder / 'words.csv', word1=first, word2=second, rating=range(len(first)))}"


def in_context(folder):
    rows = [(f"The {word} {i} ran.", f"It was {i}, not a {word}.", word) for word in WORDS for i in range(3)]
    text1, text2, target = zip(*rows, strict=True)
    path = table(folder / "contexts.csv", text1=text1, text2=text2, target=target, rating=range(len(rows)))
    return f"similarity:{path}"


def assert_same_scores(model, file, task, **options):
    fields = ("metric", "params", "condition", "layer")
    own, read_back = (
        {
            repr([record[name] for name in fields]): [
                record[name] for name in ("value", "ci_low", "n", "main")
            ]
            for record in align_eval.evaluate(spec, task, reference="bow:", resamples=2, **options).records
        }
        for spec in (model, f"npz:{file}")
    )
    assert own == read_back
    assert any(value is not None for value, *_ in own.values())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "protocol", "metrics"),
    [
        (concepts, "paper", "typicality_rho"),
        (concepts, "fair", "ami,typicality_rho"),
        (perturbed, "paper", "rsa,cf_rsa"),
        (word_pairs, "fair", None),
        (in_context, "fair", None),
    ],
)
def test_exported_vectors_give_the_models_own_scores(model, tmp_path, make, protocol, metrics):
    task = make(tmp_path)
    options = ("--layers", "all", "--protocol", protocol, "--output-path", tmp_path / "out")
    done = cli("export", "--model", model, "--tasks", task, *options)
    (file,) = (tmp_path / "out").iterdir()
    assert (done.exit_code, done.stdout.strip()) == (0, str(file))
    with np.load(file) as arrays:
        assert arrays["vectors"].shape == (tiny.DEPTH + 1, *arrays["static"].shape)
        assert ("spans" in arrays) == (make is in_context)
    assert_same_scores(model, file, task, layers="all", protocol=protocol, metrics=metrics)


@pytest.mark.slow
def test_a_task_with_several_readouts_of_one_word(model, tmp_path):
    readouts = {
        None: Readout(),
        "last": Readout(pooling="last"),
        "bare": Readout("{word}"),
        "whole": Readout("{word}", "sentence"),
    }
    columns = norms(n=12, k=2)[0]
    data = Norms(*columns.values(), readouts=readouts)
    task = Task(
        name="readouts", load=lambda _: data, metrics=["typicality_rho"], main=[Main("typicality_rho")]
    )
    options = {"protocol": "fair", "plugins": [Plugin(tasks=[task])]}
    plan = make_plan({"models": model, "tasks": "readouts", "protocol": "fair"}, options["plugins"])
    ((_, file),) = export(plan, tmp_path)
    assert_same_scores(model, file, "readouts", **options)


def test_a_text_with_no_vector_and_a_model_with_one_layer(tmp_path):
    task = corpus(tmp_path / "texts.csv", [*sentences(9), "?!"])
    (file,) = cli(
        "export", "--model", "bow:3", "--tasks", task, "--output-path", tmp_path
    ).stdout.splitlines()
    with np.load(file) as arrays:
        assert sorted(arrays) == ["texts", "vectors"]
        assert arrays["texts"][~arrays["vectors"].any(axis=1)].tolist() == ["?!"]
    assert_same_scores("bow:3", file, task, metrics="rsa")


@pytest.mark.slow
def test_layers_that_differ_in_width_must_be_chosen_and_are_then_named(tmp_path, caplog):
    spec = f"hf:{tiny.save(tmp_path / 'opt', 'opt', word_embed_proj_dim=8)}"
    task = corpus(tmp_path / "texts.csv", sentences(9))
    command = ("export", "--model", spec, "--tasks", task, "--output-path", tmp_path / "out")
    refused = cli(*command)
    assert refused.exit_code == 1 and "differ in width (0: 32, 1: 32, 2: 32, 3: 8)" in refused.stderr
    (file,) = cli(*command, "--layers", "1,2").stdout.splitlines()
    align_eval.evaluate(f"npz:{file}", task, reference="bow:", metrics="rsa", resamples=0)
    assert "holds the layers [1, 2] of its model" in caplog.text
