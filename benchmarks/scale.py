"""How time and memory grow with the number of models and items, and what intervals and chance levels add.

    python benchmarks/scale.py [panel] [sentences] [words] [groups] [statistics]

The vectors are 768 wide. Every row but those of `statistics` is a whole command, from an empty cache.
"""

import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import timing

import align_eval
from align_eval.harness._score import pair_job

POINTS = ("--resamples", "0")
Rows = Iterator[tuple[str, timing.Cost]]


def panel(folder: Path) -> Rows:
    arguments = timing.write_corpus(folder, 16, 10_000)
    yield (
        "16 models, 10,000 sentences, 120 pairs, point estimates",
        timing.align_eval(folder, *arguments, *POINTS),
    )


def sentences(folder: Path) -> Rows:
    for n in (10_000, 20_000):
        yield (
            f"2 models, {n:,} sentences, point estimates",
            timing.align_eval(folder, *timing.write_corpus(folder, 2, n), *POINTS),
        )


def words(folder: Path) -> Rows:
    for n in (550, 5500):
        items = [f"word{i}" for i in range(n)]
        rows = (f"{item},kind{i % 10},{i % 7}" for i, item in enumerate(items))
        (folder / "words.csv").write_text("\n".join(["item,category,typicality", *rows]))
        models = timing.write_models(folder, 1, items + [f"kind{i}" for i in range(10)])
        yield (
            f"1 layer, {n:,} words, with intervals",
            timing.align_eval(folder, *models, "--tasks", "concepts:words.csv"),
        )


def groups(folder: Path) -> Rows:
    for n in (150, 1500):
        texts = [f"Sentence {i}." for i in range(50 * n)]
        (folder / "groups.csv").write_text(
            "\n".join(["group,text", *(f"{i // 50},{t}" for i, t in enumerate(texts))])
        )
        arguments = [
            *timing.write_models(folder, 2, texts),
            "--tasks",
            "groups:groups.csv",
            "--reference",
            "peers",
        ]
        yield f"2 models, {n:,} groups of 50, with intervals", timing.align_eval(folder, *arguments)


def statistics(folder: Path) -> Rows:
    """One model against four references at 10,000 sentences, with the scoring time split by kind of draw."""
    timing.write_corpus(folder, 5, 10_000)
    seconds: Counter[str] = Counter()
    score = pair_job._Scorer.score

    def timed(scorer: pair_job._Scorer, draw: pair_job.Draw) -> object:
        start = time.perf_counter()
        found = score(scorer, draw)
        seconds.update({draw.kind: time.perf_counter() - start})
        return found

    model, *references = (f"npz:{folder}/m{i}.npz" for i in range(5))
    empty_cache = mock.patch.dict("os.environ", ALIGN_EVAL_CACHE_DIR=str(folder / "cache"))
    with empty_cache, mock.patch.object(pair_job._Scorer, "score", timed):
        align_eval.evaluate([model], [f"corpus:{folder}/corpus.txt"], reference=references)
    whole = seconds["whole"]
    print(f"\nScores {whole:.1f} s; intervals add {seconds['half'] / whole:.2f} times that", end="")
    print(f", and chance levels {seconds['permuted'] / whole:.2f} times.")
    return iter(())


def main() -> None:
    cases = {case.__name__: case for case in (panel, sentences, words, groups, statistics)}
    timing.compile_kernels()
    print("| Work | Seconds | Peak memory, GB | Left in the cache, GB |\n|---|---|---|---|")
    for case in sys.argv[1:] or cases:
        with tempfile.TemporaryDirectory() as folder:
            for work, cost in cases[case](Path(folder)):
                print(
                    f"| {work} | {cost.seconds:.1f} | {cost.gigabytes:.1f} | {cost.cache_gigabytes:.2f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
