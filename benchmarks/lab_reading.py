"""Reading a lab's files against pandas, and an unchanged rerun among many cached shards.

Each is run at a usual size and at ten times it. Times are processor seconds, without the imports. The memory is the
whole process's peak, as Linux reports it.
align-eval's time holds every check, up to the rows that are ready to be scored.
"""

import csv
import itertools
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from timing import parser

WORDS = np.array(
    ["".join(word) for word in itertools.product("bdgkmnprstvz", "aeiou", "lmnrstx", "aeiou", "bdg")]
)
RNG = np.random.default_rng(0)

CHILD = """
import json, sys, time
import pandas, pyarrow.compute
from align_eval import evaluate
from align_eval.core import Request
from align_eval.tasks import align_eval_tasks

def load(shape, path):
    task = next(task for task in align_eval_tasks() if task.name == shape + ":")
    return task.load(Request(path=path, options=task.options))

start = time.process_time()
exec(sys.argv[1])
seconds = time.process_time() - start
# getrusage would count the memory of the process that started this one.
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1]
print(json.dumps([seconds, int(peak) * 1024 / 1e9]))
"""


def cost(folder: Path, code: str) -> list[float]:
    environment = os.environ | {"ALIGN_EVAL_CACHE_DIR": str(folder / "cache")}
    command = [sys.executable, "-c", CHILD, code]
    return json.loads(
        subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.PIPE, check=True).stdout
    )


def write(path: Path, columns: dict, quoted: bool = False) -> None:
    with path.open("w", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL if quoted else csv.QUOTE_NONE).writerow(columns)
    with path.open("ab") as file:
        style = pyarrow.csv.WriteOptions(include_header=False, quoting_style="needed" if quoted else "none")
        pyarrow.csv.write_csv(pa.table(columns), file, style)


def different_items(rows: int, width: int) -> list[pa.Array]:
    items = RNG.integers(1, 600, (rows, width)).cumsum(axis=1) + RNG.integers(0, 1_854, (rows, 1))
    return [pa.array(WORDS).take(column % 1_854) for column in items.T]


def trials(path: Path, count: int, quoted: bool = False) -> None:
    a, b, c = different_items(count, 3)
    people = np.arange(count) // 400
    write(path, {"item1": a, "item2": b, "item3": c, "odd": b, "participant": people}, quoted)


def participants(path: Path, count: int) -> None:
    a, b = different_items(rows := 500 * count, 2)
    write(
        path,
        {"word1": a, "word2": b, "rating": RNG.integers(1, 8, rows), "participant": np.arange(rows) // 500},
    )


def matrix(path: Path, count: int) -> None:
    upper = np.triu(RNG.random((count, count)), 1)
    write(path, {"word": WORDS[:count]} | dict(zip(WORDS.tolist(), upper + upper.T, strict=False)))


def channels(path: Path, count: int) -> None:
    write(path, {"word": WORDS[:count]} | {f"v{i}": RNG.normal(size=count) for i in range(2_000)})


READINGS: dict[str, tuple[str, Callable[[Path, int], None], tuple[int, ...]]] = {
    "trials": ("triplets", trials, (470_000, 4_700_000)),
    "quoted trials": ("triplets", partial(trials, quoted=True), (470_000, 4_700_000)),
    "participants": ("similarity", participants, (1_000, 10_000)),
    "items": ("rdm", matrix, (1_000, 3_162, 5_000)),
    "rows of 2,000 channels": ("responses", channels, (500, 5_000)),
}


def reading(folder: Path, name: str) -> None:
    shape, make, sizes = READINGS[name]
    for size in sizes:
        make(path := folder / "data.csv", size)
        (ours, our_peak), (theirs, their_peak) = (
            cost(folder, code) for code in (f"load('{shape}', 'data.csv')", "pandas.read_csv('data.csv')")
        )
        times = f"{ours:.1f} | {theirs:.1f} | {ours / theirs:.1f}"
        print(
            f"| {size:,} {name} | {path.stat().st_size / 1e6:.0f} | {times} | {our_peak:.2f} | {their_peak:.2f} |"
        )


def shards(folder: Path) -> None:
    """The second of two reruns is timed, since the first indexes the shards that were put there."""
    matrix(folder / "data.csv", 40)
    run, count = "evaluate('random:', 'rdm:data.csv', resamples=0)", 0
    cost(folder, run)
    (layer,) = {path.parent for path in (folder / "cache").rglob("*.npz")}
    for size in (0, 5_000, 50_000):
        for _ in range(size - count):
            keys = RNG.integers(0, 256, (20, 16), np.uint8)
            np.savez(layer / f"{RNG.bytes(16).hex()}.npz", keys=keys, vectors=np.zeros((20, 4), np.float32))
        count = size
        (layer / "index").unlink(missing_ok=True)
        first, again = cost(folder, run), cost(folder, run)
        print(
            f"| {size:,} other shards | {again[0]:.2f} s, {again[1]:.2f} GB | without an index {first[0]:.2f} s |"
        )


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--only", choices=[*READINGS, "shards"], nargs="+", default=[*READINGS, "shards"])
    print("| File | MB | Seconds | pandas | Times pandas | Peak GB | pandas |")
    for chosen in options.parse_args().only:
        with tempfile.TemporaryDirectory() as name:
            if chosen == "shards":
                shards(Path(name))
            else:
                reading(Path(name), chosen)
