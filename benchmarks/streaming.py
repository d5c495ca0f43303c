"""What it costs to read a model block by block, in whole commands on the processor.

    python benchmarks/streaming.py smollm    SmolLM2-1.7B on rosch75: within 3 GB, whole, offloaded, and `static`
    python benchmarks/streaming.py 7b        Qwen2-7B's shape within 6 GB, killed halfway and run again

`smollm` needs 11 GB of memory. `7b` writes 15 GB of random weights, and borrows GPT-2's tokenizer. Processor
seconds are the sum of user and system time.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import psutil
import timing

SMOLLM = "HuggingFaceTB/SmolLM2-1.7B"
OFFLOADING = """
import sys, numpy as np, torch, transformers
sys.path.insert(0, sys.argv[2])
import decoder
model = transformers.AutoModel.from_pretrained(
    sys.argv[1], dtype=torch.float32, device_map="auto", max_memory={"cpu": "1GB"}, offload_folder="offload"
)
job = decoder.job_of(sys.argv[1], "rosch75")
decoder.plain_pass(model, job.model.opened.tokenizer, decoder.stimuli_of(job), batch_size=256)
"""


def measure(label: str, folder: Path, cache: str, *arguments: str, kill_at: float = 101) -> None:
    """Run Python and print what it cost. It is killed once it reports `kill_at` percent of its encoding."""
    environment = os.environ | {"ALIGN_EVAL_CACHE_DIR": str(folder / cache)}
    process = subprocess.Popen(
        [sys.executable, *arguments], cwd=folder, env=environment, stdout=sys.stderr, stderr=subprocess.PIPE
    )
    killed = False
    for line in map(bytes.decode, process.stderr):
        print(f"[{sum(psutil.Process(process.pid).cpu_times()[:2]):.0f} s] {line}", end="", file=sys.stderr)
        if (share := re.search(r"Encoding .*: (\d+)%", line)) and int(share[1]) >= kill_at:
            os.kill(process.pid, 9)
            label, killed = f"{label} at {share[1]}%", True
            break
    _, status, usage = os.wait4(process.pid, 0)
    if status and not killed:
        sys.exit(f"{label} failed.")
    gigabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    print(f"| {label} | {usage.ru_utime + usage.ru_stime:.0f} processor s | {gigabytes:.1f} GB |", flush=True)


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
    measure(
        "accelerate", folder, "whole cache", "-c", OFFLOADING, SMOLLM, str(Path(__file__).parent.resolve())
    )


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


def write_shard(path: Path) -> None:
    """A file in DCLM's format, of the web documents behind nwrsa_web."""
    import zstandard

    from align_eval.tasks._sentences.corpora import _documents

    with zstandard.open(path, "w", encoding="utf-8") as file:
        file.writelines(json.dumps({"text": text}) + "\n" for text in _documents())


def seven_billion(folder: Path) -> None:
    if not (model := folder / "Qwen2-7B").exists():
        # In a process of its own, since a child's peak memory starts from its parent's.
        writing = f"import pathlib, streaming; streaming.write_7b(pathlib.Path({str(model)!r}))"
        subprocess.run([sys.executable, "-c", writing], cwd=Path(__file__).parent, check=True)
    write_shard(folder / "shard.jsonl.zst")
    command = "-m align_eval --model hf:Qwen2-7B --tasks rosch75,nwrsa_dclm --limit 100"
    command += " --task-arg shard=shard.jsonl.zst --device cpu --max-memory 6"
    with tempfile.TemporaryDirectory(dir=folder) as cache:
        measure("killed", folder, cache, *command.split(), kill_at=50)
        measure("the rerun", folder, cache, *command.split())


def main() -> None:
    cases = {"smollm": smollm, "7b": seven_billion}
    parser = timing.parser(__doc__)
    parser.add_argument("case", choices=cases)
    parser.add_argument(
        "--folder", type=Path, help="where to write, and to keep the weights for another time"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        cases[arguments.case]((arguments.folder or Path(name)).resolve())


if __name__ == "__main__":
    main()
