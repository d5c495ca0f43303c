import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[1]
EXAMPLE = ROOT / "examples" / "align-eval-example"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder with the example installed in it, beside a plugin that raises on import."""
    folder = tmp_path_factory.mktemp("site")
    alone = ["--no-deps", "--no-build-isolation", "--no-index", "--disable-pip-version-check"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", *alone, "--target", folder, EXAMPLE], check=True
    )
    (folder / "faulty.py").write_text("raise RuntimeError('no licence server')")
    (record := folder / "faulty-1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: faulty\nVersion: 1\n")
    (record / "entry_points.txt").write_text("[align_eval]\nfaulty = faulty\n")
    return folder


@pytest.fixture
def align_eval(site, tmp_path):
    def run(command, status=0):
        done = subprocess.run(
            [sys.executable, "-m", "align_eval", *command.split()],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": os.pathsep.join([str(site), str(ROOT)])},
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run


def test_its_backend_task_and_metric_run_although_another_plugin_is_broken(align_eval, tmp_path):
    done = align_eval("--model trigrams:512 --tasks suffixes")
    assert "'faulty'" in done.stderr and "no licence server" in done.stderr
    assert "neighbour_accuracy" in done.stdout
    lines = [line for path in tmp_path.rglob("*.jsonl") for line in path.read_text().splitlines()]
    (main,) = [record for record in map(json.loads, lines) if record["main"]]
    assert (main["model"], main["task"], main["metric"]) == ("trigrams:512", "suffixes", "neighbour_accuracy")
    # Six of each category's eight words share a suffix, and a third of the words is the chance level.
    assert main["n"] == 24 and 18 / 24 <= main["value"] < 1
    assert main["ci_low"] < main["value"] < main["ci_high"]
    assert main["chance"] == pytest.approx(7 / 23, abs=0.1)


def test_its_plugins_mix_with_the_built_in_ones(align_eval):
    done = align_eval("--model random: --tasks suffixes --resamples 0")
    assert "neighbour_accuracy" in done.stdout
    assert "as in trigrams:512" in align_eval("--model trigrams:wide --tasks suffixes", status=2).stderr


def test_its_backend_passes_the_conformance_check(align_eval):
    align_eval("check trigrams:512")


def test_ls_names_both_plugins(align_eval):
    listing = align_eval("ls").stdout
    assert all(
        name in listing for name in ("example", "trigrams:", "suffixes", "neighbour_accuracy", "faulty")
    )


def test_its_new_kind_of_data_runs_on_its_backend(align_eval):
    assert "analogy_error" in align_eval("--model trigrams:512 --tasks tenses").stdout


def test_it_is_short_imports_only_public_names_and_the_docs_quote_it_as_it_is():
    assert (EXAMPLE / "align_eval_analogies.py").read_text().count("\n") <= 62
    source = "".join(path.read_text() for path in sorted(EXAMPLE.glob("*.*")) if path.is_file())
    assert set(re.findall(r"(?:from|import) (align_eval\S*)", source)) == {
        "align_eval",
        "align_eval.core",
        "align_eval.kit",
    }
    walk = (ROOT / "docs" / "plugins.md").read_text().split("\n## Reference")[0]
    quoted = [
        block.partition("\n")[2] for block in walk.split("```")[1::2] if block.startswith(("python", "toml"))
    ]
    assert quoted and all(block in source for block in quoted)
