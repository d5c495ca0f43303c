"""Time and memory of `responses:` as its blocks and its channels grow.

Each line is one whole command on one thread, with intervals, for one layer of width 768. Times are processor time.
The peers are the same rows without blocks, scikit-learn's RidgeCV for one score without an interval, and pandas.
"""

import os
import resource
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import timing

_READ = (
    "from align_eval.core import Request; from align_eval.tasks._user.responses import TASK; "
    "TASK.load(Request(path='table.csv', options=TASK.options)).under('fair', None)"
)
_RIDGE_CV = """
import numpy as np
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import StandardScaler
x, y = np.load("m0.npz")["vectors"], np.load("data.npz")["responses"]
for fold in range(5):
    test = np.arange(len(x)) % 5 == fold
    z = StandardScaler().fit(x[~test]).transform(x)
    RidgeCV(np.logspace(-6, 1, 15) * x.size, alpha_per_target=True).fit(z[~test], y[~test]).predict(z[test])
"""


def report(title: str, command: Callable[[], timing.Cost], peer: float | None = None) -> float:
    def spent() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before, cost = spent(), command()
    seconds = spent() - before
    ratio = f"{seconds / peer:6.2f} x" if peer else ""
    print(f"{title:48}{seconds:7.1f} s{cost.gigabytes:6.2f} GB{ratio}", flush=True)
    return seconds


def apart(write: Callable[..., Any], *arguments: object) -> Any:
    """Make the data in another process, since a command's peak memory starts from that of this one."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(write, *arguments).result()


def noise(rows: int, channels: int) -> np.ndarray:
    return np.random.default_rng(1).standard_normal((rows, channels), np.float32)


def scoring(folder: Path, rows: int, channels: int, blocks: int = 0) -> Callable[[], timing.Cost]:
    words = [f"word{row}" for row in range(rows)]
    model = timing.write_models(folder, 1, words)
    with np.load(folder / "m0.npz") as arrays:
        signal = arrays["vectors"][:, np.arange(channels) % 768] / 11
    responses = signal + noise(rows, channels) * np.geomspace(1, 10, channels, dtype=np.float32)
    labels = {"blocks": np.arange(rows) * blocks // rows} if blocks else {}
    np.savez(folder / "data.npz", words=words, responses=responses, **labels)
    return partial(timing.align_eval, folder, *model, "--tasks", "responses:data.npz")


def blocks(folder: Path) -> None:
    for rows in (4_800, 48_000):
        free = report(f"{rows:,} rows, no blocks", apart(scoring, folder, rows, 1))
        report(f"{rows:,} rows in 6 blocks", apart(scoring, folder, rows, 1, 6), free)


def channels(folder: Path) -> None:
    for count in (2_000, 20_000):
        ours = apart(scoring, folder, 1_000, count)
        peer = report(
            f"RidgeCV, 1,000 rows x {count:,} channels", partial(timing.python, folder, "-c", _RIDGE_CV)
        )
        report(f"1,000 rows x {count:,} channels", ours, peer)


def write_table(folder: Path, rows: int) -> None:
    line = ",".join(["word%d", *["%.3f"] * 2_000])
    header = ",".join(["word", *(f"v{channel}" for channel in range(2_000))])
    cells = np.column_stack([np.arange(rows), noise(rows, 2_000)])
    np.savetxt(folder / "table.csv", cells, line, header=header, comments="")


def tables(folder: Path) -> None:
    for rows in (1_000, 10_000):
        apart(write_table, folder, rows)
        read_csv = partial(timing.python, folder, "-c", "import pandas; pandas.read_csv('table.csv')")
        peer = report(f"pandas, {rows:,} rows x 2,000 channels", read_csv)
        report("Reading and checking that table", partial(timing.python, folder, "-c", _READ), peer)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (blocks, channels, tables)}
    parser = timing.parser(__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    os.environ["OMP_NUM_THREADS"] = "1"
    for name in [only] if only else parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))
