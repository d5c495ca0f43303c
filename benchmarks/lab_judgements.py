"""A lab's triplets, matrix and ratings, at the usual size and at ten times it.

    python benchmarks/lab_judgements.py [--only triplets|matrix|ratings]

Each row is a whole command with intervals, from an empty cache, on a made-up model of 13 layers of 768 dimensions.
Times are processor time (user and system), so run it with OMP_NUM_THREADS=1. The matrix's peer is rsatoolbox.
"""

import json
import multiprocessing
import resource
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import timing

ITEMS, LAYERS, WIDTH, LATENT = 1854, 13, 768, 16

_RSATOOLBOX = """
import json
import numpy as np
from rsatoolbox import data, rdm

people = rdm.RDMs(np.load("matrix.npz")["distances"][None])
layers = np.load("model.npz")["vectors"][:, : people.n_cond].astype(float)
rdms = [rdm.calc_rdm(data.Dataset((x - x.mean(0)) / x.std(0)), method="correlation") for x in layers]
json.dump([rdm.compare(each, people, method="spearman").item() for each in rdms], open("peer.json", "w"))
"""

Row = tuple[str, timing.Cost]


def _words(n: int) -> np.ndarray:
    return np.array([f"word{i:04}" for i in range(n)])


def _write_model(folder: Path, n: int, rng: np.random.Generator) -> np.ndarray:
    """Returns how similar people find the items. The model's layers see that through more and less noise."""
    latent = rng.standard_normal((n, LATENT), np.float32)
    layers = [
        latent @ rng.standard_normal((LATENT, WIDTH), np.float32)
        + (20 + abs(layer - 8)) * rng.standard_normal((n, WIDTH), np.float32)
        for layer in range(LAYERS)
    ]
    np.savez(folder / "model.npz", texts=_words(n), vectors=np.array(layers))
    return latent @ latent.T / 4


def _timed(run: Callable[..., timing.Cost], *arguments: object) -> timing.Cost:
    try:
        cost = run(*arguments)
    except SystemExit as failure:
        raise RuntimeError(failure) from None
    return cost._replace(seconds=sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]))


def _on_the_processor(run: Callable[..., timing.Cost], *arguments: object) -> timing.Cost:
    """A fresh process starts the command, which would otherwise inherit this one's peak memory."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_timed, (run, *arguments))


def _score(folder: Path, task: str, *flags: str) -> timing.Cost:
    return _on_the_processor(timing.align_eval, folder, "--model", "npz:model.npz", "--tasks", task, *flags)


def _different(rows: int, width: int, items: int, rng: np.random.Generator) -> np.ndarray:
    shown = rng.integers(items, size=(rows + rows // 10, width), dtype=np.int16)
    return shown[np.diff(np.sort(shown)).all(axis=1)][:rows]


def _named(positions: np.ndarray) -> pd.Categorical:
    return pd.Categorical.from_codes(positions, _words(ITEMS))


def triplets(folder: Path, rng: np.random.Generator) -> Iterator[Row]:
    similar = _write_model(folder, ITEMS, rng)
    for trials in (470_000, 4_700_000):
        shown = _different(trials, 3, ITEMS, rng)
        odd = (similar[shown[:, [1, 0, 0]], shown[:, [2, 2, 1]]] + rng.gumbel(size=shown.shape)).argmax(
            axis=1
        )
        odd_last = np.take_along_axis(shown, (odd[:, None] + [1, 2, 3]) % 3, axis=1)
        np.savez(folder / "trials.npz", words=_words(ITEMS), triplets=odd_last)
        columns = {f"item{i + 1}": _named(shown[:, i]) for i in range(3)} | {"odd": _named(odd_last[:, 2])}
        pd.DataFrame(columns | {"participant": np.arange(trials) // 400}).to_csv(
            folder / "trials.csv", index=False
        )
        del shown, odd, odd_last, columns
        for file in ("trials.csv", "trials.npz"):
            yield f"{trials:,} triplets, {file}", _score(folder, f"triplets:{file}")


def matrix(folder: Path, rng: np.random.Generator) -> Iterator[Row]:
    for items in (586, ITEMS, 5000):
        similar, noise = _write_model(folder, items, rng), rng.standard_normal((items, items), np.float32)
        distances = 40 - similar + noise + noise.T
        np.fill_diagonal(distances, 0)
        np.savez(folder / "matrix.npz", words=_words(items), distances=distances)
        if items <= ITEMS:
            pd.DataFrame(distances, _words(items), _words(items)).to_csv(folder / "matrix.csv")
            yield f"A matrix of {items:,} items, matrix.csv", _score(folder, "rdm:matrix.csv")
        del similar, noise, distances
        yield f"A matrix of {items:,} items, matrix.npz", _score(folder, "rdm:matrix.npz")
        if items <= ITEMS:
            yield (
                "The same in rsatoolbox, without intervals",
                _on_the_processor(timing.python, folder, "-c", _RSATOOLBOX),
            )
            # The peer's correlation distance also centres each vector, which is why the two differ at all.
            np.testing.assert_allclose(
                _by_layer(folder), json.loads((folder / "peer.json").read_text()), atol=2e-3
            )


def _by_layer(folder: Path) -> list[float]:
    (file,) = (folder / "results").rglob("*.jsonl")
    records = map(json.loads, file.read_text().splitlines())
    return [record["value"] for record in records if not record["params"] and record["layer"] != "peak"]


def ratings(folder: Path, rng: np.random.Generator) -> Iterator[Row]:
    similar = _write_model(folder, ITEMS, rng)
    for count, people in ((40_000, 2000), (400_000, 10_000), (4_000_000, 10_000)):
        first, second = _different(count // 10, 2, ITEMS, rng).repeat(10, axis=0).T
        columns = {
            "word1": _named(first),
            "word2": _named(second),
            "rating": (4 + similar[first, second] + rng.normal(size=count)).round().clip(1, 7),
            "participant": rng.integers(people, size=count),
        }
        pd.DataFrame(columns).to_csv(folder / "ratings.csv", index=False)
        del first, second, columns
        yield (
            f"{count:,} ratings from {people:,} people, with their ceiling",
            _score(folder, "similarity:ratings.csv"),
        )


def main() -> None:
    kinds = {kind.__name__: kind for kind in (triplets, matrix, ratings)}
    parser = timing.parser(__doc__)
    parser.add_argument("--only", choices=kinds)
    only = parser.parse_args().only
    print("| Data | Seconds | GB |\n|---|---|---|")
    for name in [only] if only else kinds:
        with tempfile.TemporaryDirectory() as folder:
            for title, cost in kinds[name](Path(folder), np.random.default_rng(0)):
                print(f"| {title} | {cost.seconds:.1f} | {cost.gigabytes:.2f} |", flush=True)


if __name__ == "__main__":
    main()
