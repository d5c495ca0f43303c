"""What `--dtype bfloat16` gains in time and costs in scores, for bert-base on web sentences.

    python benchmarks/bfloat16.py [SENTENCES]

Times are of whole commands from an empty cache. It gains only on processors with bfloat16 instructions.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import timing

from align_eval._results import read_folder

DTYPES = ("float32", "bfloat16")


def encode(folder: Path, dtype: str, n: int) -> float:
    flags = f"--model hf:bert-base-uncased --tasks nwrsa_web --layers 11 --limit {n} --device cpu"
    return timing.align_eval(
        folder, "export", *flags.split(), "--dtype", dtype, "--output-path", dtype
    ).seconds


def scores(folder: Path, dtype: str, centre: str, n: int) -> dict[str, float]:
    (vectors,) = (folder / dtype).rglob("*.npz")
    flags = f"--reference npz:gpt2.npz --tasks nwrsa_web --limit {n} --layers 0 --task-arg centre={centre}"
    timing.align_eval(folder, "--model", f"npz:{vectors}", *flags.split(), *timing.POINTS)
    return {str(record.params): record.value for record in read_folder(folder / "results")}


def main() -> None:
    n = int(sys.argv[1]) if sys.argv[1:] else 2500
    with tempfile.TemporaryDirectory() as name:
        texts, vectors = timing.export(folder := Path(name), "hf:gpt2", n)
        np.savez(folder / "gpt2.npz", texts=texts, vectors=vectors[None])
        full, half = (encode(folder, dtype, n) for dtype in DTYPES)
        print(f"float32 {full:.0f} s, bfloat16 {half:.0f} s: {full / half:.1f} times as fast\n")
        print("| Largest change against GPT-2 | RSA and NW-RSA | NW-RSA, tau .01 |\n|---|---|---|")
        for centre in ("none", "items", "standardise"):
            exact, rounded = (scores(folder, dtype, centre, n) for dtype in DTYPES)
            gaps = [
                max(abs(exact[key] - rounded[key]) for key in exact if ("'tau': 0.01" in key) == sharp)
                for sharp in (False, True)
            ]
            print(f"| {centre} | {gaps[0]:.4f} | {gaps[1]:.4f} |")


if __name__ == "__main__":
    main()
