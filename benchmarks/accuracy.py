"""How far the tiled scorer is from the literal formulas, on real vectors and on word counts, which tie in millions.

    python benchmarks/accuracy.py [SENTENCES]

The default, 2,600, is just above the size where tiles begin, and where one pair counts most. For CF-RSA, a
sentence's perturbed vector is its own plus the previous sentence's.
"""

import csv
import sys
import tempfile
from pathlib import Path

import numpy as np
import timing
from sklearn.feature_extraction.text import CountVectorizer

from align_eval._results import read_folder

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests/support"))
import oracles


def gaps(folder: Path, a: np.ndarray, b: np.ndarray, centre: str) -> list[float]:
    """For RSA, NW-RSA but for tau .01, NW-RSA at tau .01, and CF-RSA."""
    perturbed = b + np.roll(b, 1, axis=0)
    texts, changed = ([f"{kind} {i}." for i in range(len(a))] for kind in ("Intact", "Changed"))
    np.savez(folder / "a.npz", texts=texts, vectors=a)
    np.savez(folder / "b.npz", texts=texts + changed, vectors=np.vstack([b, perturbed]))
    with (folder / "p.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("text", "perturbed"), *zip(texts, changed, strict=True)])
    flags = (
        "--model npz:b.npz --reference npz:a.npz --tasks pairs:p.csv --metrics rsa,nw_rsa,cf_rsa --task-arg"
    )
    timing.align_eval(folder, *flags.split(), f"centre={centre}", *timing.POINTS)
    records = [
        r for r in read_folder(folder / "results") if r.metric == "cf_rsa" or r.condition != "perturbed"
    ]
    ours = {(r.metric, *sorted(r.params.items())): r.value for r in records}
    *weighted, rsa = oracles.nw_rsa(a, b, [*oracles.SETTINGS, {"weights": "knn", "k_prop": 1}], centre=centre)
    apart = np.abs(np.subtract([ours["nw_rsa", *sorted(s.items())] for s in oracles.SETTINGS], weighted))
    sharp = np.array([setting.get("tau") == 0.01 for setting in oracles.SETTINGS])
    counterfactual = abs(ours["cf_rsa",] - oracles.cf_rsa(a, b, perturbed, centre))
    return [abs(ours["rsa",] - rsa), apart[~sharp].max(), apart[sharp].max(), counterfactual]


def main() -> None:
    n = int(sys.argv[1]) if sys.argv[1:] else 2600
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (texts, bert), (_, gpt2) = (
            timing.export(folder, f"hf:{m}", n) for m in ("bert-base-uncased", "gpt2")
        )
        counts = CountVectorizer(max_features=500, token_pattern=r"\w+|\S").fit_transform(texts).toarray()
        print(
            "| Against BERT | Centring | RSA | NW-RSA | NW-RSA, tau .01 | CF-RSA |\n|---|---|---|---|---|---|"
        )
        for model, vectors in (("Word counts", counts.astype(np.float32)), ("GPT-2", gpt2)):
            for centre in ("none", "items", "standardise"):
                found = " | ".join(f"{gap:.0e}" for gap in gaps(folder, bert, vectors, centre))
                print(f"| {model} | {centre} | {found} |", flush=True)


if __name__ == "__main__":
    main()
