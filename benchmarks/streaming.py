"""What it costs to read a model block by block, in whole commands on the processor.

    python benchmarks/streaming.py smollm     SmolLM2-1.7B on rosch75: within 3 GB, whole, and its static layer
    python benchmarks/streaming.py offload    the same model on a few sentences, against accelerate's offloading
    python benchmarks/streaming.py 7b         Qwen2-7B's shape within 6 GB: at one go, and killed halfway

`smollm` needs 11 GB of memory. `7b` writes 15 GB of random weights to a temporary folder, and borrows GPT-2's
tokenizer. Processor seconds are the sum of user and system time.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import timing

SMOLLM = "HuggingFaceTB/SmolLM2-1.7B"
OFFLOADING = """
import collections, glob, sys, numpy as np, torch, transformers
model = transformers.AutoModel.from_pretrained(
    sys.argv[1], dtype=torch.float32, device_map="auto", max_memory={"cpu": "2GB"}, offload_folder="offload"
)
exported = np.load(glob.glob("streamed/*.npz")[0])
tokenized = transformers.AutoTokenizer.from_pretrained(sys.argv[1])(exported["texts"].tolist())["input_ids"]
by_length, vectors = collections.defaultdict(list), np.empty_like(exported["vectors"])
for row, ids in enumerate(tokenized):
    by_length[len(ids)].append(row)
for rows in by_length.values():
    with torch.no_grad():
        states = model(torch.tensor([tokenized[row] for row in rows]), use_cache=False).last_hidden_state
    vectors[0, rows] = states.mean(1)
np.savez("offload/vectors.npz", vectors=vectors)
"""


def measure(label: str, folder: Path, cache: str, *arguments: str, kill_after: float = 0) -> float:
    """Run Python and print what it cost. `kill_after` and the result are in processor seconds."""
    environment = os.environ | {"ALIGN_EVAL_CACHE_DIR": str(folder / cache)}
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], cwd=folder, env=environment, stdout=sys.stderr)
    if kill_after:
        while sum(psutil.Process(process.pid).cpu_times()[:2]) < kill_after:
            time.sleep(0.2)
        os.kill(process.pid, 9)
    _, status, usage = os.wait4(process.pid, 0)
    if status and not kill_after:
        sys.exit(f"{label} failed.")
    seconds, elapsed = usage.ru_utime + usage.ru_stime, time.perf_counter() - start
    gigabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    print(f"| {label} | {seconds:.0f} processor s | {elapsed:.0f} s | {gigabytes:.1f} GB |", flush=True)
    return seconds


def export(label: str, folder: Path, flags: str) -> None:
    command = f"-m align_eval export --model hf:{SMOLLM} --device cpu --output-path {label} {flags}"
    measure(label, folder, f"{label} cache", *command.split())


def compare(one: Path, other: Path) -> None:
    found, expected = (np.load(next(folder.glob("*.npz")))["vectors"] for folder in (one, other))
    errors = np.linalg.norm(found - expected, axis=-1) / np.linalg.norm(expected, axis=-1)
    print(f"The largest relative difference among {errors.size:,} vectors is {errors.max():.1e}.")


def smollm(folder: Path) -> None:
    export("static", folder, "--tasks rosch75 --layers static")
    export("streamed", folder, "--tasks rosch75 --max-memory 3")
    export("whole", folder, "--tasks rosch75")
    compare(folder / "streamed", folder / "whole")


def offload(folder: Path) -> None:
    export("streamed", folder, "--tasks nwrsa_web --limit 30 --layers last --max-memory 3")
    measure("accelerate", folder, "unused", "-c", OFFLOADING, SMOLLM)
    compare(folder / "streamed", folder / "offload")


def write_7b(folder: Path) -> None:
    """Write the tensors of Qwen2-7B, head included, as four shards with an index."""
    import torch
    import transformers
    from gpu import QWEN2_7B
    from safetensors.torch import save_file

    config = transformers.Qwen2Config(**QWEN2_7B, dtype="bfloat16")
    config.save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained("openai-community/gpt2").save_pretrained(folder)
    with torch.device("meta"):
        tensors = transformers.Qwen2ForCausalLM(config).state_dict()
    # Each tensor is a stretch of one draw, which is far quicker than 7.6 billion draws.
    torch.manual_seed(0)
    drawn = (0.02 * torch.randn(2**24 + 43)).bfloat16()
    ends = np.cumsum([tensor.numel() for tensor in tensors.values()])
    shards = [f"model-{1 + 4 * (end - 1) // ends[-1]:05}-of-00004.safetensors" for end in ends]
    files = dict(zip(tensors, shards, strict=True))

    def random(name: str) -> torch.Tensor:
        size = tensors[name].numel()
        values = drawn.roll(int(torch.randint(len(drawn), ()))).repeat(size // len(drawn) + 1)[:size]
        return values.reshape(tensors[name].shape) + float("norm" in name)

    for shard in set(shards):
        save_file({name: random(name) for name in files if files[name] == shard}, folder / shard)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": files}))


def seven_billion(folder: Path, flags: str) -> None:
    # In a process of its own, since a child's peak memory starts from its parent's.
    writing = f"import pathlib, streaming; streaming.write_7b(pathlib.Path({str(folder / 'model')!r}))"
    subprocess.run([sys.executable, "-c", writing], cwd=Path(__file__).parent, check=True)
    command = f"-m align_eval --model hf:./model --device cpu --max-memory 6 {flags}".split()
    seconds = measure("at one go", folder, "first cache", *command)
    measure("killed halfway", folder, "second cache", *command, kill_after=seconds / 2)
    measure("the rerun", folder, "second cache", *command)


def main() -> None:
    parser = timing.parser(__doc__)
    parser.add_argument("case", choices=["smollm", "offload", "7b"])
    parser.add_argument("--flags", default="--tasks rosch75 --limit 100", help="of the run, for 7b")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        if arguments.case == "7b":
            seven_billion(Path(name), arguments.flags)
        else:
            {"smollm": smollm, "offload": offload}[arguments.case](Path(name))


if __name__ == "__main__":
    main()
