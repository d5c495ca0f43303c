"""The suite `quick` on real releases of MiniLM, and the workflow that gates one."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from running import table

from align_eval import compare, evaluate

pytestmark = pytest.mark.slow

WORKFLOW = Path(__file__).parents[3] / "examples" / "gate-a-release.yml"


@pytest.mark.data
def test_quick_stops_a_narrow_fine_tune_and_passes_four_bit_weights():
    import torch
    from gate_candidates import CHANGES, Embedder

    def scored(change):
        with torch.random.fork_rng():
            torch.manual_seed(0)
            CHANGES[change](subject := Embedder())
        return evaluate(subject.model, "quick", limit=300)

    old = scored("baseline")
    tuned = compare(old, scored("fine-tune"))
    assert [(change.suite, change.verdict) for change in tuned.overall] == [("quick", "worse")]
    assert compare(old, scored("4-bit"))


def test_the_workflows_steps_post_a_failing_report_in_which_names_stay_text(tmp_path):
    jobs = yaml.safe_load(WORKFLOW.read_text("utf-8"))["jobs"]
    scripts = [step["run"] for job in jobs.values() for step in job["steps"] if "run" in step]
    # GitHub would paste an expression's value into the shell's text.
    assert not any("${{" in script for script in scripts)

    words = [f"{letter * 3}{number}" for letter in "abcd" for number in range(8)]
    ratings = table("$(touch ran) <b>.csv", item=words, category=[word[0] for word in words])
    evaluate("surface:", task := f"concepts:{ratings}", output_path="released/baseline")

    # In place of gh, a function that prints the file that it is to post.
    commands = f'align-eval() {{ "{sys.executable}" -m align_eval "$@"; }}; gh() {{ cat "${{@: -1}}"; }}\n'
    variables = {
        "MODEL": "random:",
        "TASKS": task,
        "RUNNER_TEMP": str(tmp_path),
        "GITHUB_STEP_SUMMARY": "summary.md",
    }
    done = [
        subprocess.run(
            ["bash", "-ec", commands + script], env=os.environ | variables, capture_output=True, text=True
        )
        for script in scripts[1:]  # after the installation
    ]
    assert [step.returncode for step in done] == [0, 1, 0, 0]
    assert done[-1].stdout == Path("summary.md").read_text("utf-8")
    assert done[-1].stdout.startswith("### The gate failed")
    assert r"concepts:\$(touch ran) &lt;b&gt;.csv" in done[-1].stdout
    assert not Path("ran").exists()
