"""Tiny trainers and a tiny suite. Run as a script, this trains them in two processes."""

import itertools
import json
import os
import sys
from pathlib import Path

import tiny
import torch
import transformers

from align_eval import hookimpl
from align_eval.core import AlignEvalError, Main, Ratings, Suite, Task
from align_eval.integrations import AlignEvalCallback, AlignEvalEvaluator

NOUNS = ["dog", "cat", "bird", "table", "apple", "chair", "red", "was"]
TEXTS = [f"The {one} saw the {other}." for one, other in itertools.product(NOUNS, repeat=2)]
KEY = "eval_align/tiny"


class TinySuite:
    """The suite `tiny`, of one task. It counts how often that is loaded, and draws a random number then."""

    def __init__(self):
        self.loads = 0

    def _load(self, request):
        self.loads += 1
        torch.rand(1)
        pairs = list(itertools.combinations(NOUNS, 2))
        return Ratings(pairs, [number * 7 % 29 for number in range(len(pairs))])

    @hookimpl
    def align_eval_tasks(self):
        return [
            Task(name="nouns", load=self._load, metrics=["similarity_rho"], main=[Main("similarity_rho")])
        ]

    @hookimpl
    def align_eval_suites(self):
        return [Suite(name="tiny", domains={"Words": {"nouns": 1}})]


def _arguments(folder, changes):
    steps = {"max_steps": 6, "eval_strategy": "steps", "eval_steps": 2, "save_steps": 2, "logging_steps": 1}
    quiet = {"use_cpu": True, "disable_tqdm": True, "report_to": "none"}
    return {"output_dir": str(folder), "learning_rate": 0.02, **steps, **quiet, **changes}


def trainer(folder, *, wrap=lambda model: model, eval_dataset=(), callbacks=None, **changes):
    """GPT-2 with its dropout, so that the losses follow the random streams."""
    tokenizer = tiny.tokenizer()
    transformers.set_seed(0)
    return transformers.Trainer(
        wrap(tiny.model(auto=transformers.AutoModelForCausalLM)),
        transformers.TrainingArguments(**_arguments(folder, changes)),
        train_dataset=[tokenizer(text) for text in TEXTS],
        eval_dataset=eval_dataset,
        data_collator=transformers.DataCollatorForLanguageModeling(tokenizer, mlm=False),
        processing_class=tokenizer,
        callbacks=callbacks,
    )


def watched(trainer, suite=None, **options):
    trainer.add_callback(AlignEvalCallback(trainer, "tiny", plugins=[suite or TinySuite()], **options))
    return trainer


def embedding_trainer(folder, evaluator, **changes):
    """It trains the model in the folder `start`."""
    import datasets
    import sentence_transformers as st
    from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss

    model = st.SentenceTransformer("./start", device="cpu")
    return st.SentenceTransformerTrainer(
        model,
        st.SentenceTransformerTrainingArguments(**_arguments(folder, changes)),
        datasets.Dataset.from_dict({"anchor": TEXTS, "positive": TEXTS[::-1]}),
        loss=MultipleNegativesRankingLoss(model),
        evaluator=evaluator,
    )


def logged(trainer, key=KEY):
    return {entry["step"]: entry[key] for entry in trainer.state.log_history if key in entry}


def _one_process(rank, folder):
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="2")
    report = {}
    how = {"ddp_backend": "gloo", "ddp_timeout": 120, "max_steps": 4}
    plain = trainer(folder / "plain", **how)
    plain.train()

    suite = TinySuite()
    best = {"load_best_model_at_end": True, "metric_for_best_model": KEY}
    run = watched(trainer(folder / "run", **how, **best), suite, output_path=folder / "results")
    run.train()
    report["callback"] = {"loads": suite.loads, "scores": logged(run), "best": run.state.best_global_step}
    report["losses"] = [logged(plain, "loss"), logged(run, "loss")]

    suite = TinySuite()
    evaluator = AlignEvalEvaluator("tiny", plugins=[suite], output_path=folder / "results")
    run = embedding_trainer(folder / "embedder", evaluator, **how, bf16=True)
    run.train()
    report["evaluator"] = {"loads": suite.loads, "scores": logged(run)}

    from torch.distributed.fsdp import fully_shard

    sharded = watched(trainer(folder / "sharded", **how))
    fully_shard(sharded.model, mesh=torch.distributed.init_device_mesh("cpu", (2,)))
    try:
        sharded.callback_handler.on_train_begin(sharded.args, sharded.state, sharded.control)
    except AlignEvalError as error:
        report["refusal"] = str(error)
    (folder / f"{rank}.json").write_text(json.dumps(report))
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    tiny.save("start", "bert")
    # Forked, so that the libraries are imported once.
    torch.multiprocessing.start_processes(_one_process, (Path(sys.argv[1]),), 2, start_method="fork")
