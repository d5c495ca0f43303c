"""Wrote the files beside it. Run it in this folder, with commit 33887f5 of align-eval and no other."""

import os
import shutil
import subprocess
import sys

import align_eval_example

import align_eval

RUNS = {
    "words": {
        "models": ["hf:all-MiniLM-L6-v2"],
        "tasks": "starter_concepts",
        "layers": "static,6",
        "limit": 8,
    },
    "concepts": {"models": ["npz:layers.npz"], "tasks": "starter_concepts", "limit": 24},
    "sentences": {
        "models": ["trigrams:16"],
        "reference": ["trigrams:12", "trigrams:20"],
        "tasks": "starter_sentences,pairs:texts.csv,groups:texts.csv",
        "metrics": "rsa,cf_rsa,procrustes",
        "limit": 24,
    },
    "plugin": {"models": ["trigrams:16", "trigrams:32", "trigrams:64"], "tasks": "suffixes"},
}


def run(name, **options):
    options = {
        **RUNS[name],
        "protocol": "paper",
        "resamples": 2,
        "log_samples": name != "concepts",
        **options,
    }
    return align_eval.evaluate(plugins=[align_eval_example], **options)


if __name__ == "__main__":
    os.environ["ALIGN_EVAL_CACHE_DIR"] = "cache"
    for name in RUNS:
        run(name, output_path=f"results/{name}")
    for command in (
        "correlate results/plugin --against widths.csv --output-path correlation",
        "confounds --model hf:gpt2 --tasks starter_concepts --limit 24 --output-path confounds",
        "stimuli derive few.txt --conditions scrambled --output-path derived",
    ):
        subprocess.run([sys.executable, "-m", "align_eval", *command.split()], check=True)
    shutil.move("correlation/correlation.json", ".")
    for folder in ("correlation", "cache/locks", "cache/digests", "cache/scores"):
        shutil.rmtree(folder, ignore_errors=True)
