"""Wrote the cache beside it. Run it in this folder, with commit 8eebdf7 of align-eval and tests/ on the path.

The cache's names are digests of the service's address, whose port changes, so they are replaced by plain ones.
"""

import os
import shutil
import tempfile
from pathlib import Path

from running import corpus, sentences
from serving import serving

import align_eval

with tempfile.TemporaryDirectory() as folder, serving() as service:
    os.environ["ALIGN_EVAL_CACHE_DIR"] = folder
    model = {"spec": "openai:embedder", "options": {"base_url": service.url}}
    task = corpus(Path(folder, "texts.csv"), sentences(40))
    (record, *_) = align_eval.evaluate(model, task, reference="bow:", metrics="rsa", resamples=0)
    shutil.copy(*Path(folder).glob("embeddings/*.sqlite"), "replies.sqlite")
    shutil.copytree(Path(folder, "vectors/v1", record["provenance"]["model"]["fingerprint"]), "vectors")
