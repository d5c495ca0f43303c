"""Time a model of Qwen2-7B's shape, with random weights, on a GPU: align-eval against sentence-transformers.

    python benchmarks/gpu.py

It writes 15 GB of weights to a temporary folder, and borrows GPT-2's tokenizer. Every time is that of a whole
command with an empty cache. The first row is the command as a user types it, so it also scores, and runs the
default panel. The other two do like work: they encode the same sentences in bfloat16, and write the vectors.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import timing
import torch
import transformers

QWEN2_7B = {
    "hidden_size": 3584,
    "intermediate_size": 18944,
    "num_hidden_layers": 28,
    "num_attention_heads": 28,
    "num_key_value_heads": 4,
    "vocab_size": 152064,
    "rope_theta": 1e6,
}
TOY = QWEN2_7B | {"hidden_size": 56, "intermediate_size": 64, "num_hidden_layers": 2, "vocab_size": 50257}
PEER = """
import glob, sys, numpy as np
from sentence_transformers import SentenceTransformer
texts = np.load(glob.glob("vectors/*.npz")[0])["texts"].tolist()
model = SentenceTransformer("model", device=sys.argv[1], model_kwargs={"dtype": "bfloat16"})
np.save("peer.npy", model.encode(texts, batch_size=256))
"""


def write_model(folder: Path, shape: dict, device: str) -> None:
    torch.manual_seed(0)
    with torch.device(device):
        model = transformers.AutoModel.from_config(transformers.Qwen2Config(**shape), dtype=torch.bfloat16)
    model.save_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained("openai-community/gpt2", pad_token="<|endoftext|>")
    tokenizer.save_pretrained(folder)
    del model
    torch.cuda.empty_cache()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--tasks", default="rosch75,nwrsa_web", help="of the first row")
    parser.add_argument("--rehearse", action="store_true", help="a toy model and 30 items, on any device")
    arguments = parser.parse_args()
    if not (torch.cuda.is_available() or arguments.rehearse):
        print("Skipped: there is no CUDA device.")
        return
    device = "cuda" if torch.cuda.is_available() else "cpu"
    common = ["--model", "hf:model", *["--limit", "30"] * arguments.rehearse]
    typed = ["--tasks", arguments.tasks, *["--reference", "bow:", "--resamples", "0"] * arguments.rehearse]
    like = ["--tasks", "nwrsa_web", "--layers", "last", "--dtype", "bfloat16"]
    with tempfile.TemporaryDirectory() as name:
        write_model((folder := Path(name)) / "model", TOY if arguments.rehearse else QWEN2_7B, device)
        if not arguments.rehearse:
            timing.align_eval(folder, "fetch", *common, *typed)  # so that no download is timed
            timing.compile_kernels()
        costs = {
            f"align-eval --tasks {arguments.tasks}": timing.align_eval(folder, *common, *typed),
            "align-eval export": timing.align_eval(folder, "export", *common, *like),
            "sentence-transformers": timing.python(folder, "-c", PEER, device),
        }
        ours, theirs = np.load(next(folder.glob("vectors/*.npz")))["vectors"][0], np.load(folder / "peer.npy")
    cosines = (ours * theirs).sum(1) / np.linalg.norm(ours, axis=1) / np.linalg.norm(theirs, axis=1)
    if np.median(cosines) < 0.99:
        sys.exit(f"The two disagree: the median cosine of their vectors is {np.median(cosines):.3f}.")
    print(
        f"{len(ours):,} sentences on {torch.cuda.get_device_name() if device == 'cuda' else 'the processor'}\n"
    )
    print("| Command | Seconds | Times export's |\n|---|---|---|")
    for who, cost in costs.items():
        print(f"| {who} | {cost.seconds:.1f} | {cost.seconds / costs['align-eval export'].seconds:.2f} |")


if __name__ == "__main__":
    main()
