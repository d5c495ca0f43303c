"""Time the encoding of web sentences with bert-base in float32, against two peers and the processor's limit.

    python benchmarks/encoding.py 10000

Needs `pip install '.[benchmarks]'`. Every time is that of a whole command, start-up included, and
align-eval starts with an empty cache. It has no command that only encodes, so it also scores RSA within
groups of 25 sentences, against the vectors of the one-pass script. That costs little, and shows they agree.

align-eval runs the 11 blocks that the penultimate layer needs, and only those count towards its FLOPS. Both
peers run all 12, as their users do.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import torch
from transformers import AutoTokenizer

from align_eval.core import Request, Settings, Stimulus
from align_eval.registry import Registry

MODEL = "google-bert/bert-base-uncased"
WIDTH, BLOCKS, GROUP = 768, 11, 25

PREAMBLE = f"""
import json, numpy as np
model, texts = {MODEL!r}, json.load(open("texts.json"))
"""
SENTENCE_TRANSFORMERS = """
from sentence_transformers import SentenceTransformer
np.save("pooled.npy", SentenceTransformer(model, device="cpu").encode(texts))
"""
ONE_PASS_EACH = """
import torch, transformers
tokenizer = transformers.AutoTokenizer.from_pretrained(model)
network = transformers.AutoModel.from_pretrained(model)
with torch.inference_mode():
    runs = (network(**tokenizer(text, return_tensors="pt"), output_hidden_states=True) for text in texts)
    vectors = [run.hidden_states[-2][0, 1:-1].mean(0).numpy() for run in runs]
np.savez("one_pass.npz", texts=texts, vectors=vectors)
"""
ALIGN_EVAL = f"""-m align_eval --model hf:{MODEL} --tasks groups:groups.csv --reference npz:one_pass.npz
    --metrics rsa --resamples 0""".split()


def time_commands(texts: list[str]) -> dict[str, float]:
    commands = {
        "one pass a sentence": ["-c", PREAMBLE + ONE_PASS_EACH],
        "sentence-transformers": ["-c", PREAMBLE + SENTENCE_TRANSFORMERS],
        "align-eval": ALIGN_EVAL,
    }
    seconds = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "texts.json").write_text(json.dumps(texts))
        with (folder / "groups.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([("group", "text"), *((i // GROUP, t) for i, t in enumerate(texts))])
        environment = os.environ | {"ALIGN_EVAL_CACHE_DIR": str(folder / "cache")}
        for who, arguments in commands.items():
            start = time.perf_counter()
            done = subprocess.run(
                [sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True
            )
            seconds[who] = time.perf_counter() - start
            if done.returncode:
                sys.exit(f"{who} failed:\n{done.stderr}")
        lines = [line for path in folder.glob("results/**/*.jsonl") for line in path.read_text().splitlines()]
    (agreement,) = {row["value"] for row in map(json.loads, lines) if row["main"]}
    if agreement < 0.9999:
        sys.exit(f"align-eval's vectors differ from those of one pass a sentence: RSA {agreement}")
    return seconds


def operations(texts: list[str]) -> int:
    """Two for each multiply-add of the blocks' six linear layers and their attention."""
    lengths = map(len, AutoTokenizer.from_pretrained(MODEL)(texts)["input_ids"])
    return sum(2 * BLOCKS * (12 * WIDTH**2 * n + 2 * WIDTH * n**2) for n in lengths)


def best_matmul_rate(width: int = WIDTH) -> float:
    """The highest rate that any library here keeps up for a processor second, on a block's own shapes."""
    rates = []
    for tokens, inner, outer in ((1024, width, 4 * width), (1024, 4 * width, width), (4096, width, width)):
        inputs, weight = torch.randn(tokens, inner), torch.randn(outer, inner)
        products = [partial(torch.mm, inputs, weight.T), partial(np.matmul, inputs.numpy(), weight.numpy().T)]
        if torch.backends.mkldnn.is_available():
            packed = torch.ops.mkldnn._reorder_linear_weight(weight, tokens)
            products.append(partial(torch.ops.mkldnn._linear_pointwise, inputs, packed, None, "none", [], ""))
        for product in products:
            product()
            start, calls = time.process_time(), 0
            while (elapsed := time.process_time() - start) < 1:
                product()
                calls += 1
            rates.append(2 * tokens * inner * outer * calls / elapsed)
    return max(rates)


def shares_of_a_pass(texts: list[str]) -> dict[str, float]:
    """The share of torch's time in its five costliest operations, on the middle fifth of the texts by length."""
    backend, target = Registry().find_backend(f"hf:{MODEL}")
    model = backend.open(target, Settings(options=backend.options))
    middle = [Stimulus(text) for text in sorted(texts, key=len)[2 * len(texts) // 5 : 3 * len(texts) // 5]]
    model.encode(middle[:GROUP], [BLOCKS])
    with torch.profiler.profile() as profile:
        model.encode(middle, [BLOCKS])
    times = Counter({event.key: event.self_cpu_time_total for event in profile.key_averages()})
    return {name: taken / times.total() for name, taken in times.most_common(5)}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sentences", type=int, help=f"how many, rounded down to a multiple of {GROUP}")
    count = parser.parse_args().sentences // GROUP * GROUP
    if count <= 2 * GROUP:
        parser.error(f"use at least {3 * GROUP} sentences")
    texts = list(Registry().tasks["nwrsa_web"].load(Request()).conditions[0].texts[:count])

    few = texts[: 2 * GROUP]
    time_commands(few)  # downloads the model and compiles the kernels
    start_up, seconds, limit = (
        time_commands(few),
        time_commands(texts),
        best_matmul_rate() * torch.get_num_threads(),
    )

    print(f"{len(texts):,} sentences on {torch.get_num_threads()} threads\n")
    print(f"| Command | Seconds | Times align-eval's | Seconds for {len(few)} sentences |\n|---|---|---|---|")
    for who, taken in seconds.items():
        print(f"| {who} | {taken:.1f} | {taken / seconds['align-eval']:.2f} | {start_up[who]:.1f} |")
    rate = operations(texts) / seconds["align-eval"]
    print(f"\nBest matrix product: {limit / 1e9:.0f} GFLOPS")
    print(f"align-eval, whole command: {rate / 1e9:.0f} GFLOPS, {rate / limit:.0%} of that")
    if (extra := seconds["align-eval"] - start_up["align-eval"]) > start_up["align-eval"]:  # else it is noise
        rate = (operations(texts) - operations(few)) / extra
        print(f"align-eval, less start-up: {rate / 1e9:.0f} GFLOPS, {rate / limit:.0%} of that")
    print("\nShares of a pass:")
    for name, share in shares_of_a_pass(texts).items():
        print(f"{share:5.0%}  {name}")


if __name__ == "__main__":
    main()
