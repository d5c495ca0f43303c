"""Time a decoder's encoding of whole tasks against a plain batched pass, sentence-transformers and bare products.

    python benchmarks/decoder.py shani --model gpt2
    python benchmarks/decoder.py human --model pythia-70m --share 0.2

Times are processor seconds in one process, from texts to pooled vectors, with the weights already loaded. The
plain pass and sentence-transformers get each distinct text once, sorted by length. The plain pass gives every
layer, as align-eval does, and sentence-transformers the last. Tasks that read passages word by word are left
out, since a pass for each word would be a poor peer.

`--share` keeps that share of the texts, chosen by a hash. Fewer texts have less in common, so the gain is less.
"""

import tempfile
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import timing
import torch
import transformers
from encoding import best_matmul_rate

from align_eval.core import Stimulus
from align_eval.harness._encode import EncodeJob, encoding
from align_eval.harness._evaluate import make_plan
from align_eval.harness._run_state import RunState
from align_eval.model_backends._hf.forward import Forward
from align_eval.model_backends._hf.tokens import TokenizedStimulus

WORD_BY_WORD = ("ucl_n400", "natural_stories")


def job_of(model: str, tasks: str, share: float = 1) -> EncodeJob:
    """The chunks of a run with an empty cache, as the harness orders them."""
    plan = make_plan({"models": f"hf:{model}", "tasks": tasks, "device": "cpu"})
    with tempfile.TemporaryDirectory() as cache, mock.patch.dict("os.environ", ALIGN_EVAL_CACHE_DIR=cache):
        (work,) = encoding(RunState(plan.prepare(with_references=False), Path(cache), None))
    chunks = [
        chunk._replace(stimuli=[s for s in chunk.stimuli if zlib.crc32(s.text.encode()) < share * 2**32])
        for chunk in work.chunks
        if chunk.task not in WORD_BY_WORD and set(chunk.layers) != {"static"}
    ]
    return EncodeJob(work.model, chunks)


def stimuli_of(job: EncodeJob) -> list[Stimulus]:
    return list(dict.fromkeys(shown for chunk in job.chunks for shown in chunk.stimuli))


def plain_pass(
    network: Any, tokenizer: Any, stimuli: Sequence[Stimulus], batch_size: int = 64
) -> dict[Stimulus, np.ndarray]:
    """Each stimulus's vectors, as layers x width. Texts are padded on the right, where no token sees it."""
    by_text: dict[tuple[int, ...], dict[Stimulus, TokenizedStimulus]] = defaultdict(dict)
    for shown, row in zip(stimuli, tokenizer.rows(stimuli), strict=True):
        by_text[row.ids][shown] = row
    texts, vectors = sorted(by_text, key=len), {}
    for start in range(0, len(texts), batch_size):
        batch = texts[start : start + batch_size]
        ids = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, batch)), batch_first=True)
        with torch.no_grad():
            states = torch.stack(network(ids, use_cache=False, output_hidden_states=True).hidden_states)
        for number, text in enumerate(batch):
            for shown, row in by_text[text].items():
                vectors[shown] = states[:, number, list(row.pooled)].mean(1).numpy()
    return vectors


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


def main() -> None:
    from sentence_transformers import SentenceTransformer

    parser = timing.parser(__doc__)
    parser.add_argument("tasks")
    parser.add_argument("--model", default="gpt2")
    parser.add_argument("--share", type=float, default=1)
    arguments = parser.parse_args()
    job = job_of(arguments.model, arguments.tasks, arguments.share)
    stimuli, model = stimuli_of(job), job.model.opened
    texts, folder = list({shown.text for shown in stimuli}), str(model.checkpoint.folder)
    network = transformers.AutoModel.from_pretrained(folder, dtype=torch.float32)
    peer = SentenceTransformer(folder, device="cpu", model_kwargs={"dtype": torch.float32})
    peer.tokenizer.pad_token = peer.tokenizer.eos_token
    model.encode(stimuli[:200], [model.layers[-1]])
    plain_pass(network, model.tokenizer, stimuli[:64])
    peer.encode(texts[:32])

    with mock.patch.object(Forward, "states", autospec=True, side_effect=Forward.states) as passes:
        ours, pieces = timed(lambda: list(job._in_chunks()))
    plain, expected = timed(lambda: plain_pass(network, model.tokenizer, stimuli))
    theirs, _ = timed(lambda: peer.encode(texts))

    errors = [
        np.linalg.norm(vector - expected[shown][layer]) / np.linalg.norm(vector)
        for piece in pieces
        for layer, vectors in piece.by_layer.items()
        if layer != "static"
        for shown, vector in zip(piece.stimuli, vectors, strict=True)
    ]
    rows = model.tokenizer.rows(stimuli)
    openings = {row.ids[: end + 1] for row in rows for end in range(row.pooled[-1] + 1)}
    computed = sum(call.args[1].tokens for call in passes.call_args_list)
    rate, limit = computed * job.model.identity.about["flops_per_token"] / ours, best_matmul_rate(model.width)
    print(f"{len(texts):,} texts of {sum(map(len, {row.ids for row in rows})):,} tokens")
    print(f"{len(openings):,} distinct openings, and {computed:,} tokens computed")
    print(
        f"Relative difference from the plain pass: {np.median(errors):.0e}, and at most {max(errors):.0e}\n"
    )
    print("| Encoder | Processor seconds | Times align-eval's |\n|---|---|---|")
    for who, seconds in {"align-eval": ours, "plain pass": plain, "sentence-transformers": theirs}.items():
        print(f"| {who} | {seconds:.1f} | {seconds / ours:.2f} |")
    print(f"\nalign-eval: {rate / 1e9:.0f} GFLOPS, {rate / limit:.0%} of the best matrix product")


if __name__ == "__main__":
    main()
