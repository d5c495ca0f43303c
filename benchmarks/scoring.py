"""Time all 17 settings on all pairs of 8 models, 4,000 sentences x 768, against two peers.

    python benchmarks/scoring.py [--literal-pairs 28]

Needs the `benchmarks` extra. Every time is that of a whole command, and align-eval starts with an empty cache.
It runs three times, and the median is shown. The literal formula shares no work between pairs, so
`--literal-pairs` can time a few and scale up.
"""

import json
import statistics
import tempfile
import timeit
from pathlib import Path

import numpy as np
import timing

from align_eval._results import read_folder

MODELS, SENTENCES, PAIRS = 8, 4000, 28

PREAMBLE = f"""
import itertools, json, sys, numpy as np
models = [np.load(f"m{{i}}.npz")["vectors"] for i in range({MODELS})]
"""
LITERAL = f"""
sys.path.append({str(Path(__file__).resolve().parent.parent / "tests/support")!r})
import oracles
settings = [*oracles.SETTINGS, {{"weights": "knn", "k_prop": 1.0}}]  # the last is RSA
found = []
for i, j in list(itertools.combinations(range(len(models)), 2))[: int(sys.argv[1])]:
    values = oracles.nw_rsa(models[i], models[j], settings)
    found += [(i, j, params, value) for params, value in zip([*oracles.SETTINGS, {{}}], values)]
json.dump(found, open("literal.json", "w"))
"""
RSATOOLBOX = """
import rsatoolbox
rdms = rsatoolbox.rdm.calc_rdm([rsatoolbox.data.Dataset(x - x.mean(0)) for x in models], "correlation")
values = rsatoolbox.rdm.compare(rdms, rdms, "spearman")
found = [(i, j, {}, values[i, j]) for i, j in itertools.combinations(range(len(models)), 2)]
json.dump(found, open("toolbox.json", "w"))
"""


def largest_gap(folder: Path, peer: str) -> float:
    ours = {(r.model, r.reference, str(r.params)): r.value for r in read_folder(folder / "results")}
    theirs = json.loads((folder / peer).read_text())
    return max(
        abs(ours[f"npz:m{i}.npz", f"npz:m{j}.npz", str(params)] - value) for i, j, params, value in theirs
    )


def least_seconds() -> float:
    """For one float32 product of each model with itself, by symmetry half of it, at the best rate here."""
    x, y = np.ones((2, 2048, 768), np.float32)
    rate = 2 * 2048**2 * 768 / min(timeit.repeat(lambda: x @ y.T, number=1, repeat=20))
    print(f"\nBest matrix product: {rate / 1e9:.0f} GFLOPS")
    return MODELS * SENTENCES**2 * 768 / rate


def main() -> None:
    parser = timing.parser(__doc__)
    parser.add_argument("--literal-pairs", type=int, default=PAIRS)
    given = parser.parse_args()
    timing.compile_kernels()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        arguments = [*timing.write_corpus(folder, MODELS, SENTENCES), *timing.POINTS]
        ours = statistics.median_low(timing.align_eval(folder, *arguments) for _ in range(3))

        def show(command: str, cost: timing.Cost, gap: float) -> None:
            numbers = (
                f"{cost.seconds:.1f} | {cost.seconds / ours.seconds:.2f} | {cost.gigabytes:.2f} | {gap:.0e}"
            )
            print(f"| {command} | {numbers} |", flush=True)

        print(
            "| Command | Seconds | Times align-eval's | Peak GB | Largest difference |\n|---|---|---|---|---|"
        )
        show("align-eval, 17 settings", ours, 0)
        toolbox = timing.python(folder, "-c", PREAMBLE + RSATOOLBOX)
        show("rsatoolbox, RSA alone", toolbox, largest_gap(folder, "toolbox.json"))
        timed = given.literal_pairs
        idle, some = (timing.python(folder, "-c", PREAMBLE + LITERAL, str(n)) for n in (0, timed))
        literal = some._replace(seconds=idle.seconds + (some.seconds - idle.seconds) * PAIRS / timed)
        show(f"Literal formula, {timed} of {PAIRS} pairs timed", literal, largest_gap(folder, "literal.json"))
        print(f"Two passes at that rate would take {2 * least_seconds() / ours.seconds:.0%} of the command.")


if __name__ == "__main__":
    main()
