"""Time all 17 settings on all pairs of 8 models, 4,000 sentences x 768, against two peers.

    python benchmarks/scoring.py [--literal-pairs 28]

Needs the `benchmarks` extra. Every time is that of a whole command, and align-eval starts with an empty cache.
align-eval and rsatoolbox take three turns each, and their medians are shown.
The literal formula shares no work between pairs, so `--literal-pairs` can time a few and scale up.
"""

import argparse
import json
import statistics
import tempfile
from pathlib import Path

import timing

from align_eval._records import read_folder

MODELS, SENTENCES, PAIRS = 8, 4000, 28

PREAMBLE = f"""
import itertools, json, sys, numpy as np
models = [np.load(f"m{{i}}.npz")["vectors"] for i in range({MODELS})]
"""
LITERAL = f"""
sys.path.append({str(Path(__file__).resolve().parent.parent / "tests")!r})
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
    ours = {
        (r["model"], r["reference"], str(r["params"])): r["value"] for r in read_folder(folder / "results")
    }
    theirs = json.loads((folder / peer).read_text())
    return max(
        abs(ours[f"npz:m{i}.npz", f"npz:m{j}.npz", str(params)] - value) for i, j, params, value in theirs
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--literal-pairs", type=int, default=PAIRS)
    timed = parser.parse_args().literal_pairs
    timing.compile_kernels()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        arguments = timing.write_corpus(folder, MODELS, SENTENCES)
        rounds = [  # in turns, so that a slow spell of the machine hits both
            (
                timing.align_eval(folder, *arguments, "--resamples", "0").seconds,
                timing.python(folder, "-c", PREAMBLE + RSATOOLBOX).seconds,
            )
            for _ in range(3)
        ]
        ours, toolbox = map(statistics.median, zip(*rounds, strict=True))
        print("Ratios to rsatoolbox in each round:", *(f"{theirs / own:.1f}" for own, theirs in rounds), "\n")
        print("| Command | Seconds | Times align-eval's | Largest difference |\n|---|---|---|---|")
        print(f"| align-eval, 17 settings | {ours:.1f} | 1 | |")
        gap = largest_gap(folder, "toolbox.json")
        print(f"| rsatoolbox, RSA alone | {toolbox:.1f} | {toolbox / ours:.1f} | {gap:.0e} |", flush=True)
        start_up, some = (timing.python(folder, "-c", PREAMBLE + LITERAL, str(n)).seconds for n in (0, timed))
        literal, gap = start_up + (some - start_up) * PAIRS / timed, largest_gap(folder, "literal.json")
        print(
            f"| Literal formula, {timed} of {PAIRS} pairs timed | {literal:.0f} | {literal / ours:.0f} | {gap:.0e} |"
        )


if __name__ == "__main__":
    main()
