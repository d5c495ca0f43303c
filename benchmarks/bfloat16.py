"""What `--dtype bfloat16` gains in encoding web sentences with bert-base, and what it costs in scores against GPT-2.

    python benchmarks/bfloat16.py SENTENCES

Times are of whole commands, from an empty cache. GPT-2's vectors are the same in both, and are not timed.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import timing

from align_eval._records import key, read_folder

FLAGS = "--model hf:bert-base-uncased --reference npz:gpt2.npz --tasks nwrsa_web --protocol fair --limit"


def main() -> None:
    timing.compile_kernels()
    seconds, scores = {}, {}
    with tempfile.TemporaryDirectory() as name:
        texts, vectors = timing.export(folder := Path(name), "hf:gpt2", int(sys.argv[1]))
        np.savez(folder / "gpt2.npz", texts=texts, vectors=vectors)
        for dtype in ("bfloat16", "float32"):
            arguments = [*FLAGS.split(), sys.argv[1], "--dtype", dtype, *timing.POINTS]
            seconds[dtype] = timing.align_eval(folder, *arguments).seconds
            scores[dtype] = {
                key(r, ("metric", "params")): r["value"] for r in read_folder(folder / "results")
            }
    print(*(f"{dtype} {taken:.1f} s," for dtype, taken in seconds.items()), end=" ")
    print(
        f"ratio {seconds['float32'] / seconds['bfloat16']:.2f}\n\n| Score | float32 | Change |\n|---|---|---|"
    )
    for score, value in scores["float32"].items():
        print(f"| {score} | {value:.4f} | {scores['bfloat16'][score] - value:+.1e} |")


if __name__ == "__main__":
    main()
