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
    """The arguments that score all pairs of `count` models on n sentences, centred as the peers centre them."""
    texts = [f"Sentence {i}." for i in range(n)]
    (folder / "corpus.txt").write_text("\n".join(texts))
    flags = "--tasks corpus:corpus.txt --reference peers --task-arg centre=items"
    return [*write_models(folder, count, texts), *flags.split()]


def python(folder: Path, *arguments: str) -> Cost:
    """Run Python in `folder`, with an empty align-eval cache."""
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryFile("w+") as output:
        environment = os.environ | {"ALIGN_EVAL_CACHE_DIR": cache}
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


def align_eval(folder: Path, *arguments: str) -> Cost:
    """Its records replace those in the folder `results`."""
    shutil.rmtree(folder / "results", ignore_errors=True)
    return python(folder, "-m", "align_eval", *arguments)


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
    return argparse.ArgumentParser(description=doc, formatter_class=argparse.RawDescriptionHelpFormatter)


def compile_kernels() -> None:
    with tempfile.TemporaryDirectory() as name:
        arguments = write_corpus(folder := Path(name), 2, 2600)
        align_eval(folder, *arguments, *POINTS)
        align_eval(folder, "--model", "bow:", "--reference", "random:", *POINTS)
