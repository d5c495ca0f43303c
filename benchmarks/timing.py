"""What the scoring benchmarks share: made-up models, and whole commands timed with their peak memory."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from align_eval._records import key, read_folder

POINTS = ("--resamples", "0")


class Cost(NamedTuple):
    seconds: float
    gigabytes: float


def write_models(folder: Path, count: int, texts: Sequence[str], width: int = 768) -> list[str]:
    """Noisy views of the same 64 latent dimensions, as `--model` arguments."""
    rng = np.random.default_rng(0)
    latent = rng.standard_normal((len(texts), 64), np.float32)
    for i in range(count):
        vectors = latent @ rng.standard_normal((64, width), np.float32)
        vectors += 8 * rng.standard_normal(vectors.shape, np.float32)
        np.savez(folder / f"m{i}.npz", texts=texts, vectors=vectors)
    return [part for i in range(count) for part in ("--model", f"npz:m{i}.npz")]


def write_corpus(folder: Path, count: int, n: int) -> list[str]:
    """The arguments that score all pairs of `count` models on n sentences."""
    texts = [f"Sentence {i}." for i in range(n)]
    (folder / "corpus.txt").write_text("\n".join(texts))
    return [*write_models(folder, count, texts), "--tasks", "corpus:corpus.txt", "--reference", "peers"]


def python(folder: Path, *arguments: str, code: Path | None = None) -> Cost:
    """Run Python in `folder`, with an empty align-eval cache. `code` is another checkout to import it from."""
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryFile("w+") as output:
        environment = (
            os.environ | {"ALIGN_EVAL_CACHE_DIR": cache} | ({"PYTHONPATH": str(code)} if code else {})
        )
        start = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, *arguments], cwd=folder, env=environment, stdout=output, stderr=output
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            output.seek(0)
            sys.exit(output.read())
    return Cost(seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9)


def align_eval(folder: Path, *arguments: str, code: Path | None = None) -> Cost:
    """Its records go to the folder `results`, or for other code to `released`."""
    output = folder / ("released" if code else "results")
    shutil.rmtree(output, ignore_errors=True)
    return python(
        folder, "-m", "align_eval", *arguments, *(["--output-path", str(output)] if code else []), code=code
    )


def gap_to_release(folder: Path) -> float:
    """The largest difference in any value, bound or chance level that both wrote."""
    ours, theirs = ({key(r): r for r in read_folder(folder / name)} for name in ("results", "released"))
    fields = ("value", "ci_low", "ci_high", "chance")
    return max(abs(ours[k][f] - r[f]) for k, r in theirs.items() for f in fields if r[f] is not None)


def export(folder: Path, model: str, n: int) -> tuple[list[str], np.ndarray]:
    """The first n sentences of nwrsa_web and a 12-block model's penultimate vectors, through the usual cache."""
    with tempfile.TemporaryDirectory(dir=folder) as output:
        flags = f"--model {model} --tasks nwrsa_web --layers 11 --limit {n} --output-path".split()
        subprocess.run(
            [sys.executable, "-m", "align_eval", "export", *flags, output], check=True, capture_output=True
        )
        with np.load(next(Path(output).rglob("*.npz"))) as arrays:
            return arrays["texts"].tolist(), arrays["vectors"].reshape(n, -1)


def parser(doc: str) -> argparse.ArgumentParser:
    found = argparse.ArgumentParser(description=doc, formatter_class=argparse.RawDescriptionHelpFormatter)
    found.add_argument("release", type=lambda text: Path(text).resolve(), help="a checkout of commit 33887f5")
    return found


def compile_kernels(*others: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        arguments = write_corpus(folder := Path(name), 2, 2600)
        for code in (None, *others):
            align_eval(folder, *arguments, *POINTS, code=code)
            align_eval(folder, "--model", "bow:", "--reference", "random:", *POINTS, code=code)
