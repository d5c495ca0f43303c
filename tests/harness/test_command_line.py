"""Options, config files and mistakes."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tiny
from running import Plugin, Spy, cli, corpus, npz, one, read_folder, sentences, table

from align_eval import evaluate
from align_eval.core import UsageError
from align_eval.model_backends._hf import loading


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return f"hf:{tiny.save(tmp_path_factory.mktemp('tiny'), 'bert')}"


@pytest.fixture
def no_weights(monkeypatch):
    monkeypatch.setattr(loading, "pretrained", lambda *_: sys.exit("weights were loaded"))


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        ("--tasks rosh75", "rosch75"),
        ("--tasks concept:x.csv", "concepts:"),
        ("--tasks concepts:absent.csv", "absent.csv"),
        ("--model fh:gpt2", "hf"),
        ("--model gpt2", "hf:gpt2"),
        ("--model npz:absent.npz", "absent.npz"),
        ("--model random:x", "seed"),
        ("--reference per", "peers"),
        ("--layers 99", "0 to 3"),
        ("--layers statc", "static"),
        ("--metrics amii", "ami"),
        ("--metrics rsa", "applies"),
        ("--protocol fiar", "fair"),
        ("--dtype flaot16", "float16"),
        ("--device cdua", "cuda"),
        ("--device cuda:99", "no device"),
        ("--model-arg adaptor=x", "adapter"),
        ("--model-arg trust_remote_code=maybe", "true or false"),
        ("--model-arg adapter", "KEY=VALUE"),
        ("--task-arg poolng=last", "pooling"),
        ("--task-arg pooling=lst", "last"),
        ("--task-arg template=nothing", "{word}"),
        ("--task-arg kmeans_seeds=0", "at least 1"),
        ("--limit 0", "at least 1"),
        ("--resamples many", "whole number"),
        ("--limt 3", "--limit"),
        ("--output-path /dev/null/x", "Cannot write"),
        ("--config absent.yaml", "absent.yaml"),
    ],
)
def test_a_mistake_is_refused_with_a_hint_before_any_weights_load(model, no_weights, arguments, hint):
    result = cli("--model", model, "--tasks", "starter_concepts", *arguments.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert hint in result.stderr
    assert not Path("results").exists()


def test_all_missing_models_are_reported_together(no_weights):
    for command in ("run", "fetch"):
        result = cli(command, "--model", "hf:./one", "--model", "npz:two.npz", "--tasks", "starter_concepts")
        assert (result.exit_code, "./one" in result.stderr, "two.npz" in result.stderr) == (2, True, True)


def test_a_mistyped_command_or_python_option_gets_a_suggestion():
    assert "Did you mean inspect?" in cli("inspct").stderr
    with pytest.raises(UsageError, match="Did you mean resamples"):
        evaluate(["bow:"], resample=3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"limit": True}, "The option limit takes a whole number, not 'True'."),
        ({"limit": 2.5}, "The option limit takes a whole number, not '2.5'."),
        ({"seed": 2**32}, "seed must be at least 0 and below 2^32, not 4294967296."),
        ({"max_memory": "nan"}, "The option max_memory takes a number, not 'nan'."),
        ({"truncate": "maybe"}, "The option truncate takes true or false, not 'maybe'."),
        ({"output_path": 3}, "The option output_path takes text, not '3'."),
        ({"executor": "rey"}, "Unknown executor 'rey'. Did you mean ray?"),
        ({"task_args": ["pooling"]}, "task_args must map option names to values."),
        ({"task_args": {"kmeans_seeds": "few"}}, "The option kmeans_seeds takes a whole number, not 'few'."),
        ({"tasks": []}, "The list of tasks is empty."),
        ({"models": []}, "Name a model, as in --model hf:gpt2."),
    ],
)
def test_a_value_of_the_wrong_type_is_named_with_what_the_option_takes(options, message):
    with pytest.raises(UsageError) as refusal:
        evaluate(**{"models": "bow:", **options})
    assert str(refusal.value) == message


def test_help_imports_nothing_heavy_and_a_run_on_arrays_needs_no_torch():
    def imported(*arguments):
        script = "import sys; from align_eval._cli import main; main(sys.argv[1:], standalone_mode=False)"
        command = [sys.executable, "-c", f"{script}; print(*sys.modules)", *arguments]
        return set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())

    assert not imported("--help") & {"numpy", "pydantic", "torch", "pandas"}
    run = imported(
        "--model", "bow:", "--reference", "random:", "--tasks", "starter_sentences", "--resamples", "0"
    )
    assert not run & {"torch", "transformers", "sklearn", "matplotlib"}


def test_ls_lists_what_is_installed():
    assert all(name in cli("ls").stdout for name in ("nwrsa_dclm", "npz:", "cf_rsa", "align_eval.tasks"))
    assert "rosch75" not in cli("ls", "metrics").stdout


def test_a_path_may_hold_commas_and_equals_signs():
    texts = sentences(20)
    task, model = (
        corpus("a,b=c.csv", texts),
        npz("lr=1,bs=2.npz", texts, np.random.default_rng(0).normal(size=(20, 5))),
    )
    assert cli("--model", model, "--reference", "bow:", "--tasks", f"{task},starter_sentences").exit_code == 0
    assert one(read_folder("results"), task=task, main=True)["model"] == model


def test_a_text_that_is_too_long_is_named_or_truncated_and_counted(model):
    arguments = ["--model", model, "--reference", "bow:", "--resamples", 0]
    arguments += ["--tasks", corpus("c.csv", [*sentences(20), "dog " * 600])]
    refused = cli(*arguments)
    assert (refused.exit_code, "row 22" in refused.stderr, "--truncate" in refused.stderr) == (2, True, True)
    assert "1 truncated" in cli(*arguments, "--truncate").stdout


def test_inspect_shows_tokens_collisions_and_unknown_words(no_weights):
    words = ["résumé", "resume", "🙂", "🚀", "ice cream", "Canteloupe"]
    task = f"concepts:{table('n.csv', item=words, category='aabbcc')}"
    result = cli("inspect", "--model", "hf:bert-base-uncased", "--tasks", task)
    assert result.exit_code == 0
    for part in (
        "[CLS] this is a «ice cream» . [SEP]",
        "'resume' = 'résumé'",
        "'🙂' = '🚀'",
        "unknown words: 2",
    ):
        assert part in result.stdout


@pytest.mark.slow
def test_the_paper_protocol_warns_only_if_the_tokenizer_is_affected():
    for spec, warned in (("hf:distilgpt2", True), ("hf:all-MiniLM-L6-v2", False)):
        options = [
            "--tasks",
            "starter_concepts",
            "--protocol",
            "paper",
            "--layers",
            "static",
            "--resamples",
            0,
        ]
        result = cli("--model", spec, *options)
        assert (result.exit_code, result.stderr.count("--protocol fair")) == (0, warned)


def test_a_live_model_scores_as_its_saved_copy_and_leaves_nothing_in_the_cache(model, cache):
    options = {"tasks": "starter_concepts", "limit": 30, "resamples": 0}
    live = evaluate(
        [{"model": tiny.model("bert"), "tokenizer": tiny.tokenizer("bert"), "name": "step 1"}], **options
    )
    assert not list(cache.rglob("*.npz"))
    saved = evaluate([model], **options).to_frame()
    assert set(live.to_frame()["model"]) == {"step 1"}
    assert live.to_frame()["value"].tolist() == pytest.approx(saved["value"].tolist(), abs=1e-5, nan_ok=True)


def test_a_config_file_describes_a_sweep_and_flags_override_it():
    texts = sentences(20)
    for step in (10, 2, 100):
        npz(f"step-{step}.npz", texts, np.random.default_rng(step).normal(size=(20, 5)))
    npz("[1].npz", texts, np.random.default_rng(1).normal(size=(20, 5)))
    Path("sweep.yaml").write_text(f"""
models:
  - glob: npz:step-*.npz
    name: run {{name}}
  - {{spec: "npz:[1].npz", name: 1.10}}
  - random:
tasks:
  - spec: {corpus("c.csv", texts)}
    name: no
reference: [bow:]
resamples: 4
output-path: out
""")
    result = cli("--config", "sweep.yaml", "--resamples", 0)
    assert result.exit_code == 0
    order = [
        line.split(": ")[0] for line in result.stderr.splitlines() if line.startswith("Encoding with run")
    ]
    assert order == [f"Encoding with run step-{step}.npz" for step in (2, 10, 100)]
    record = one(read_folder("out"), model="1.10", main=True)
    assert (record["task"], record["ci_low"], record["provenance"]["model"]["spec"]) == (
        "no",
        None,
        "npz:[1].npz",
    )


@pytest.mark.parametrize(
    ("config", "hint"),
    [
        ({"modles": ["bow:"]}, "Did you mean models"),
        ({"models": [{"spec": "bow:", "nmae": "x"}]}, "Did you mean name"),
        ({"models": [{"spec": "bow:", "options": {"size": 3}}]}, "'size'"),
        ({"models": [{"glob": "hf:absent-*"}]}, "Nothing matches"),
        ({"models": [{"spec": "bow:", "name": "x"}, {"spec": "random:", "name": "x"}]}, "own name"),
        ("models: [bow:]\nmodels: [random:]", "twice"),
        ("- bow:", "keys such as"),
    ],
)
def test_a_wrong_config_is_refused(config, hint):
    Path("sweep.yaml").write_text(config if isinstance(config, str) else json.dumps(config))
    result = cli("--config", "sweep.yaml")
    assert (result.exit_code, hint in result.stderr) == (2, True)


def test_a_model_option_reaches_the_backends_that_know_it_and_not_the_reference():
    results = evaluate(
        ["spy:a", "bow:"],
        [corpus("c.csv", sentences(20))],
        reference="spy:a",
        model_args={"shift": "2"},
        metrics="rsa",
        plugins=[Plugin(backends=[Spy()])],
    )
    shifted = one(results, model="spy:a")["provenance"]
    assert shifted["model"]["options"] == {"shift": 2.0}
    assert (
        shifted["reference"]
        == one(results, model="bow:")["provenance"]["reference"]
        != shifted["model"]["fingerprint"]
    )


@pytest.mark.slow
def test_after_fetch_a_run_works_offline(monkeypatch):
    arguments = ["--model", "hf:all-MiniLM-L6-v2", "--tasks", "starter_sentences", "--limit", "20"]
    fetched = cli("fetch", *arguments)
    assert (fetched.exit_code, fetched.stdout.count("Ready")) == (0, 6)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    run = subprocess.run([sys.executable, "-m", "align_eval", *arguments], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    main = one(read_folder("results"), main=True)
    assert (main["reference"], len(main["details"]["references"])) == ("panel", 4)
