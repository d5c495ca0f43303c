"""What an evaluation in mid-training costs, as a ratio to the bare forward passes over its texts.

    python benchmarks/training.py

The bare passes get each distinct text once, already tokenized, in batches of one length, so nothing is padded.
Times are processor seconds on one thread: the medians of some rounds, after a first evaluation.
"""

import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
import transformers
from sentence_transformers import SentenceTransformer
from threadpoolctl import threadpool_limits
from timing import parser

from align_eval._results import grouped
from align_eval.harness._evaluate import make_plan
from align_eval.integrations import AlignEvalCallback, AlignEvalEvaluator
from align_eval.model_backends._embedder import whole_text

BATCH = 64


def texts_of(tasks: str, *, in_context: bool) -> set[str]:
    """A network reads a word in its template. An embedding model reads it alone."""
    planned = make_plan({"models": "bow:", "tasks": tasks}).open().tasks
    if in_context:
        return {shown.text for task in planned for shown in task.stimuli(0)}
    return {whole_text(shown) for task in planned for shown in task.stimuli("static")} - {""}


def batches_of(texts: set[str], tokenizer: Any) -> list[torch.Tensor]:
    alike = grouped(tokenizer(sorted(texts))["input_ids"], len).values()
    return [batch for ids in alike for batch in torch.tensor(ids).split(BATCH)]


def bare_passes(network: Any, batches: Sequence[torch.Tensor]) -> None:
    with torch.inference_mode():
        for batch in batches:
            network(input_ids=batch)


def seconds(call: Callable[[], object]) -> float:
    start = time.process_time()
    call()
    return time.process_time() - start


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    options.add_argument("--tasks", default="quick")
    options.add_argument("--rounds", type=int, default=3)
    asked = options.parse_args()
    torch.set_num_threads(1)
    tokenizer = transformers.AutoTokenizer.from_pretrained(asked.model)
    network = transformers.AutoModel.from_pretrained(asked.model).eval()
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        arguments = transformers.TrainingArguments(folder, use_cpu=True, disable_tqdm=True)
        trainer = transformers.Trainer(network, arguments, eval_dataset=[], processing_class=tokenizer)
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.add_callback(AlignEvalCallback(trainer, asked.tasks, output_path=folder))
        evaluator = AlignEvalEvaluator(asked.tasks, output_path=folder)
        embedder = SentenceTransformer(asked.model, device="cpu")

        def evaluate_at(step: int) -> None:
            trainer.is_in_train, trainer.state.global_step = True, step
            trainer.evaluate()

        hooks = {
            "AlignEvalCallback": evaluate_at,
            "AlignEvalEvaluator": lambda step: evaluator(embedder, steps=step),
        }
        print("| Hook | Texts | First (s) | Later (s) | Bare passes (s) | Ratio |")
        print("|---|--:|--:|--:|--:|--:|")
        for name, hook in hooks.items():
            texts = texts_of(asked.tasks, in_context=name == "AlignEvalCallback")
            passes = partial(bare_passes, network, batches_of(texts, tokenizer))
            first = seconds(partial(hook, 1))
            rounds = [(seconds(partial(hook, 2 + n)), seconds(passes)) for n in range(asked.rounds)]
            later, bare = map(statistics.median, zip(*rounds, strict=True))
            times = f"{first:.1f} | {later:.1f} | {bare:.1f} | {later / bare:.2f}"
            print(f"| `{name}` | {len(texts):,} | {times} |", flush=True)


if __name__ == "__main__":
    main()
