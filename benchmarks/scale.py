"""Whole commands on large inputs, from an empty cache.

    python benchmarks/scale.py [panel] [wide] [large] [largest]

The vectors are made up, and 768 wide except in `wide`.
"""

import tempfile
from pathlib import Path

import numpy as np
import timing

from align_eval.core import Request
from align_eval.registry import Registry


def panel(folder: Path) -> list[str]:
    """16 models, 10,000 sentences, 120 pairs"""
    return [*timing.write_corpus(folder, 16, 10_000), *timing.POINTS]


def wide(folder: Path) -> list[str]:
    """`shani` with intervals, 29 layers x 3,584"""
    tasks, homes = Registry().tasks, {}
    for name in ("rosch73", "rosch75", "mccloskey78"):
        norms = tasks[name].load(Request(options=tasks[name].options))
        homes |= {word.strip(): kind for word, kind in zip(norms.items, norms.categories, strict=True)}
        homes |= {kind.strip(): kind for kind in norms.categories}
    rng, kinds = np.random.default_rng(0), np.unique(list(homes.values()), return_inverse=True)[1]
    latent = rng.standard_normal((kinds.max() + 1, 64), np.float32)[kinds]
    latent += 2 * rng.standard_normal(latent.shape, np.float32)
    vectors = latent @ rng.standard_normal((29, 64, 3584), np.float32)
    vectors += 8 * rng.standard_normal(vectors.shape, np.float32)
    np.savez(folder / "wide.npz", texts=list(homes), vectors=vectors)
    return ["--model", "npz:wide.npz", "--tasks", "shani", "--protocol", "paper"]


def large(folder: Path) -> list[str]:
    """2 models, 40,000 sentences, --max-memory 3"""
    return [*timing.write_corpus(folder, 2, 40_000), *timing.POINTS, "--max-memory", "3"]


def largest(folder: Path) -> list[str]:
    """2 models, 100,000 sentences, --max-memory 4"""
    return [*timing.write_corpus(folder, 2, 100_000), *timing.POINTS, "--max-memory", "4"]


def main() -> None:
    cases = {case.__name__: case for case in (panel, wide, large, largest)}
    parser = timing.parser(__doc__)
    parser.add_argument("cases", nargs="*", default=list(cases))
    given = parser.parse_args()
    timing.compile_kernels()
    print("| Work | Seconds | Peak GB |\n|---|---|---|")
    for case in map(cases.__getitem__, given.cases):
        with tempfile.TemporaryDirectory() as name:
            cost = timing.align_eval(Path(name), *case(Path(name)))
        print(f"| {case.__doc__} | {cost.seconds:.1f} | {cost.gigabytes:.2f} |", flush=True)


if __name__ == "__main__":
    main()
