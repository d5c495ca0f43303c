"""A copy of the package that nothing can write to, run by a user whose home is no folder.

File modes do not bind root, so a plain file stands wherever a folder would have to be made.
"""

import ast
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import oracles
import pytest
from running import corpus, npz, sentences

import align_eval

PACKAGE = Path(align_eval.__file__).parent
SMALL_KERNEL = """
import numpy as np
from align_eval.metrics._pairs.tile_kernels import fill_ranks
fill_ranks(np.array([2, 1]), ranks := np.empty(2))
assert list(ranks) == [1, 4]
"""


@pytest.fixture
def python(tmp_path, monkeypatch):
    """Runs Python on the copy, and returns what it printed."""
    monkeypatch.chdir(tmp_path)
    copy = shutil.copytree(
        PACKAGE, tmp_path / "site/align_eval", ignore=shutil.ignore_patterns("__pycache__")
    )
    for package in copy.rglob("__init__.py"):
        package.with_name("__pycache__").touch()
    (tmp_path / "file").touch()
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("XDG_", "NUMBA_", "MPL", "HF_"))
    } | {"HOME": str(tmp_path / "file/home"), "PYTHONPATH": str(copy.parent)}

    def run(*arguments, **more):
        command = [sys.executable, *arguments]
        done = subprocess.run(command, env=environment | more, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


def compiled_kernels(folder):
    return {path: path.stat().st_mtime_ns for path in Path(folder).rglob("*.nbc")}


@pytest.mark.slow
def test_a_run_gives_its_score_and_its_figures(python, cache):
    texts, (a, b) = sentences(60), (x.astype(np.float32) for x in oracles.related(60))
    models = ["--model", npz("b.npz", texts, b), "--reference", npz("a.npz", texts, a)]
    how = ["--task-arg", "centre=standardise", "--resamples", "0"]
    python("-m", "align_eval", *models, "--tasks", corpus("c.csv", texts), *how)
    lines = [line for path in Path("results").rglob("*.jsonl") for line in path.read_text().splitlines()]
    (found,) = (record["value"] for record in map(json.loads, lines) if record["metric"] == "rsa")
    assert found == pytest.approx(oracles.rsa(a, b, centre="standardise"), abs=1e-9)
    assert compiled_kernels(cache)
    assert "kernels" in python("-m", "align_eval", "cache")

    python("-m", "align_eval", "leaderboard", "results", "--format", "figures", "--output-path", "board")
    assert list(Path("board").rglob("*.svg"))


@pytest.mark.slow
def test_a_corpus_is_streamed(python):
    Path("shard.jsonl").write_text("first\nsecond\n")
    script = """
from align_eval.tasks._hub import stream
print(*(row["text"] for row in stream("text", data_files="shard.jsonl", split="train")))
"""
    assert python("-c", script, HF_HUB_OFFLINE="1").split() == ["first", "second"]


def test_a_kernel_is_compiled_once_and_again_when_a_file_that_it_inlines_changes(python, cache):
    python("-c", SMALL_KERNEL)
    first = compiled_kernels(cache)
    python("-c", SMALL_KERNEL)
    assert compiled_kernels(cache) == first != {}
    rdm = Path("site/align_eval/metrics/_pairs/rdm.py")
    rdm.write_text(rdm.read_text().replace("STEPS = 2**29", "STEPS = 2**28"))
    python("-c", SMALL_KERNEL)
    assert len(compiled_kernels(cache)) == 2 * len(first)


def test_kernels_run_where_nothing_at_all_can_be_kept(python, tmp_path):
    python("-c", SMALL_KERNEL, ALIGN_EVAL_CACHE_DIR="file/cache")
    assert not compiled_kernels(tmp_path)


def test_a_writable_installation_keeps_its_kernels_whatever_the_cache(python, cache):
    Path("site/align_eval/metrics/__pycache__").unlink()
    python("-c", SMALL_KERNEL)
    assert compiled_kernels("site")
    assert not compiled_kernels(cache)


@pytest.mark.parametrize("own", ["", "numba"])
def test_the_callers_numba_setting_is_followed_and_left_as_it_was(python, own):
    printed = python("-c", f"{SMALL_KERNEL}import numba; print(numba.config.CACHE_DIR)", NUMBA_CACHE_DIR=own)
    assert printed.strip() == own
    assert bool(compiled_kernels("numba")) == bool(own)


def test_every_file_that_a_kernel_draws_on_is_in_the_name_of_their_folder():
    from align_eval.metrics._compile import SHARED

    imports = [
        {node.module for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.ImportFrom)}
        for path in PACKAGE.rglob("*.py")
    ]
    drawn_on = {
        module
        for modules in imports
        if "align_eval.metrics._compile" in modules
        for module in modules
        if module.startswith("align_eval.") and module != "align_eval.core"
    }
    assert drawn_on == {f"align_eval.metrics.{file.removesuffix('.py').replace('/', '.')}" for file in SHARED}
