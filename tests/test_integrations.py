"""The training hooks, in real trainers."""

import gc
import json
import math
import os
import random
import runpy
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import peft
import pytest
import tiny
import torch
import training
import transformers
from running import read_folder
from sentence_transformers import SentenceTransformer
from training import KEY, TEXTS, TinySuite, embedding_trainer, logged, trainer, watched

import align_eval
from align_eval.core import AlignEvalError, UsageError
from align_eval.integrations import AlignEvalCallback, AlignEvalEvaluator
from align_eval.model_backends._hf import live


@pytest.fixture(autouse=True)
def _leave_no_trainer_behind(tmp_path, monkeypatch):
    """Trainers keep their precision in the environment and in accelerate. Their own collections take long."""
    from accelerate.state import AcceleratorState

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.setattr(gc, "collect", lambda *_: 0)
    yield
    AcceleratorState._reset_state(reset_partial_state=True)


def score_of(model):
    return align_eval.evaluate(model, "tiny", plugins=[TinySuite()], resamples=0).scores()["tiny"]


def kept(folder="results"):
    """The main score of each model in the folder, by its run and step."""
    return {(r.get("run"), r.get("step")): r["value"] for r in read_folder(folder) if r["main"]}


def lora(model):
    return peft.get_peft_model(
        model, peft.LoraConfig(target_modules=["c_attn"], fan_in_fan_out=True, lora_dropout=0.1)
    )


def test_scores_reach_tensorboard_and_choose_the_best_checkpoint():
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    best = {"load_best_model_at_end": True, "metric_for_best_model": "align/tiny"}
    run = watched(trainer("run", report_to="tensorboard", **best), output_path="results")
    run.train()
    scores = logged(run)
    assert scores == pytest.approx({step: score_of(f"hf:run/checkpoint-{step}") for step in (2, 4, 6)})
    assert run.state.best_global_step == max(scores, key=scores.get) != 6
    events = EventAccumulator(str(next(Path("run").rglob("events.*")))).Reload()
    assert {event.step: event.value for event in events.Scalars("eval/align/tiny")} == pytest.approx(scores)

    # The best checkpoint is loaded now, and its scores must not pass for those of the last step.
    of_task = logged(run, "eval_align/nouns/similarity_rho")
    assert run.evaluate()[KEY] == max(scores.values())
    expected = {("run", step): value for step, value in of_task.items()}
    assert kept() == expected | {(None, None): of_task[run.state.best_global_step]}


def test_early_stopping_sees_each_score_once_though_it_was_added_first():
    sets = {name: [tiny.tokenizer()(TEXTS[0])] for name in ("one", "other")}
    stopping = [transformers.EarlyStoppingCallback(2)]
    how = {"learning_rate": 0, "max_steps": 20, "save_strategy": "no", "metric_for_best_model": KEY}
    run = watched(trainer("run", eval_dataset=sets, callbacks=stopping, **how))
    run.train()
    assert [entry["step"] for entry in run.state.log_history if KEY in entry] == [2, 4, 6]


@pytest.mark.parametrize(
    "how",
    [
        {},
        {"bf16": True},
        {"wrap": lora, "neftune_noise_alpha": 5.0},
        pytest.param({"torch_compile_backend": "eager"}, marks=pytest.mark.slow),
    ],
    ids=["plain", "autocast", "peft", "compiled"],
)
def test_training_is_the_same_bit_for_bit(how):
    def outcome(watch):
        run = trainer("run", eval_strategy="no", eval_dataset=None, max_steps=3, **how)
        run.model.transformer.h[0].register_forward_pre_hook(draw)
        (watched(run) if watch else run).train()
        weights = [weight.tolist() for weight in run.model.parameters()]
        modes = [module.training for module in run.model.modules()]
        streams = random.random(), np.random.random(), torch.rand(1).item()  # noqa: NPY002
        return logged(run), (logged(run, "loss"), weights, modes, streams)

    def draw(*_):
        if "torch_compile_backend" not in how:
            random.random(), np.random.random(), torch.rand(1)  # noqa: NPY002

    (_, without), (scores, beside_it) = outcome(False), outcome(True)
    assert beside_it == without
    assert list(scores) == [2, 3]  # With no evaluations, each checkpoint is scored.


def test_later_steps_load_hash_and_free_nothing(monkeypatch):
    suite = TinySuite()
    run = watched(trainer("run"), suite)
    first = run.evaluate()[KEY]
    for owner, name in ((live, "weights_digest"), (gc, "collect"), (torch.cuda, "empty_cache")):
        monkeypatch.setattr(owner, name, lambda *_, name=name: pytest.fail(f"{name} was called"))
    run.model.transformer.wte.weight.data = run.model.transformer.wte.weight.data.flip(0)
    assert not math.isnan(second := run.evaluate()[KEY]) and second != first
    assert suite.loads == 1


def test_a_model_that_diverges_scores_nan_and_one_that_never_worked_raises():
    run = watched(trainer("run"))
    run.evaluate()
    run.model.transformer.wte.weight.data *= math.nan
    assert math.isnan(run.evaluate()[KEY])
    with pytest.raises(AlignEvalError, match="NaN or infinity"):
        watched(trainer("run", wrap=lambda _: run.model)).evaluate()


def test_a_resumed_run_keeps_its_past_and_drops_the_abandoned_steps():
    watched(trainer("other", max_steps=4), output_path="results").train()
    watched(trainer("run"), output_path="results").train()
    before = kept()
    resumed = watched(trainer("run", max_steps=5, learning_rate=0.1), output_path="results")
    resumed.train("run/checkpoint-2")
    history = logged(resumed, "eval_align/nouns/similarity_rho")
    assert list(history) == [2, 4, 5]
    others = {key: value for key, value in before.items() if key[0] == "other"}
    assert kept() == others | {("run", step): value for step, value in history.items()}
    assert len(list(Path("results/replaced").iterdir())) == 2

    again = watched(trainer("run", max_steps=1), output_path="results")
    again.evaluate()
    again.train()
    assert {step for run, step in kept() if run == "run"} == {0, 1}


def test_the_evaluator_scores_in_full_precision_and_leaves_training_as_it_is():
    class Idle(training.AlignEvalEvaluator):
        def __call__(self, *_, **__):
            return {"align/tiny": 0.0}

    tiny.save("start", "bert")
    how = {"bf16": True, "load_best_model_at_end": True, "metric_for_best_model": "align/tiny"}
    plain = embedding_trainer("plain", Idle("tiny", plugins=[TinySuite()]), **how)
    plain.train()
    evaluator = AlignEvalEvaluator("tiny", plugins=[TinySuite()], output_path="results")
    assert evaluator.primary_metric == "align/tiny"
    run = embedding_trainer("run", evaluator, **how)
    run.train()
    assert logged(run, "loss") == logged(plain, "loss")
    saved = {step: SentenceTransformer(f"run/checkpoint-{step}", device="cpu") for step in (2, 4, 6)}
    assert logged(run) == {step: score_of(model) for step, model in saved.items()}

    steps = kept()
    assert list(steps) == [("run", 2), ("run", 4), ("run", 6)]
    assert run.evaluate()[KEY] == run.state.best_metric
    assert kept() == steps | {(None, None): steps["run", run.state.best_global_step]}
    assert evaluator(torch.nn.DataParallel(saved[2]), "run/eval", steps=2)["align/tiny"] == logged(run)[2]
    assert ("run", 4) not in kept()


def test_mistakes_are_refused_before_training():
    with pytest.raises(UsageError, match="Did you mean resamples"):
        AlignEvalEvaluator("rosch75", resample=2)
    with pytest.raises(UsageError, match="Did you mean rosch75"):
        AlignEvalCallback(trainer("run"), "rosh75")
    run = trainer("run")
    run.add_callback(AlignEvalCallback(run, "similarity:absent.csv"))
    with pytest.raises(UsageError, match=r"absent\.csv"):
        run.train()
    assert run.state.global_step == 0


def test_any_loop_can_give_its_step():
    model = {"model": tiny.model(), "tokenizer": tiny.tokenizer(), "name": "epoch 3"}
    how = {"plugins": [TinySuite()], "resamples": 0, "output_path": "results"}
    for step in (0, 80):
        align_eval.evaluate(model | {"step": step}, "tiny", **how)
    assert set(kept()) == {("epoch 3", 0), ("epoch 3", 80)}
    with pytest.raises(UsageError, match="A step is a whole number"):
        align_eval.evaluate(model | {"step": 0.5}, "tiny", **how)


def test_evaluate_declares_every_option_of_a_run():
    from align_eval.harness._plan.options import RunOptions

    declared = align_eval.evaluate.__annotations__.keys() - {"config", "plugins", "unknown", "return"}
    assert declared == RunOptions.model_fields.keys()


@pytest.mark.slow
def test_the_example_trains_loads_the_best_checkpoint_and_draws_the_curve():
    run = runpy.run_path(Path(__file__).parent.parent / "examples" / "train_with_callback.py")["trainer"]
    scores = logged(run, "eval_align/norms/ami")
    assert scores[0] < 0.5 < 0.9 < run.state.best_metric == max(scores.values())
    best = transformers.AutoModelForCausalLM.from_pretrained(f"toy/checkpoint-{max(scores, key=scores.get)}")
    assert torch.equal(best.lm_head.weight, run.model.lm_head.weight.cpu())
    assert Path("toy/figures/scores_by_step_fair.svg").stat().st_size


@pytest.mark.slow
def test_under_two_processes_one_does_the_work_and_both_get_the_scores(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    group = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "OMP_NUM_THREADS": "1"}
    group["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    subprocess.run([sys.executable, training.__file__, tmp_path], env=os.environ | group, check=True)
    main, other = (json.loads(Path(f"{rank}.json").read_text()) for rank in "01")
    for hook, saved in (("callback", "hf:run"), ("evaluator", "st:embedder")):
        assert (main[hook].pop("loads"), other[hook].pop("loads")) == (1, 0)
        assert main[hook] == other[hook]
        assert main[hook]["scores"]["4"] == pytest.approx(score_of(f"{saved}/checkpoint-4"))
    assert main["losses"][0] == main["losses"][1]
    assert set(kept()) == {(run, step) for run in ("run", "embedder") for step in (2, 4)}
    assert "weights are sharded" in main["refusal"] == other["refusal"]
