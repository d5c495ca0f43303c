"""Wrote the files beside it. Run it in this folder, with commit 8eebdf7 of align-eval and no other."""

import gzip
import os
import shutil
import subprocess
import sys
from pathlib import Path

import align_eval_example

import align_eval

WORDS = {"models": "npz:../layers.npz", "tasks": "starter_concepts", "limit": 24}
TEXTS = {"models": "trigrams:16", "reference": "trigrams:12", "tasks": "starter_sentences", "limit": 24}
RUNS = {
    "concepts": WORDS | {"protocol": "fair", "metrics": "ami,typicality_rho"},
    "concepts_paper": WORDS | {"protocol": "paper", "metrics": "ami,typicality_rho", "log_samples": False},
    "sentences": TEXTS | {"protocol": "fair", "metrics": "rsa,nw_rsa,procrustes"},
    "pairs": TEXTS | {"tasks": "pairs:../texts.csv", "metrics": "rsa,cf_rsa"},
    "ratings": {"models": "trigrams:16", "tasks": "similarity:ratings.csv"},
}


def run(name, **options):
    options = {"resamples": 2, "log_samples": True, **RUNS[name], **options}
    return align_eval.evaluate(plugins=[align_eval_example], **options)


if __name__ == "__main__":
    os.environ["ALIGN_EVAL_CACHE_DIR"] = "cache"
    for name in RUNS:
        run(name, output_path=f"results/{name}")
    for file in [*Path("results").rglob("*.json*")]:
        Path(f"{file}.gz").write_bytes(gzip.compress(file.read_bytes(), mtime=0))
        file.unlink()
    export = "export --model npz:../layers.npz --tasks starter_concepts --limit 24 --protocol paper"
    subprocess.run([sys.executable, "-m", "align_eval", *export.split()], check=True)
    for folder in ("cache/locks", "cache/digests", "cache/scores"):
        shutil.rmtree(folder, ignore_errors=True)
