"""Hold `hf:` to a plain forward pass on a tiny model of each architecture, and write the list of verdicts.

    python tools/architecture_sweep.py            every architecture in the installed transformers
    python tools/architecture_sweep.py llama t5   only these; the others keep their verdicts

Beside each that is right, the list says whether it gives the same block by block and, if it is causal, where
texts share their openings.
The exit status is 1 if any is read wrongly.
"""

import gc
import logging
import re
import sys
import warnings
from collections import Counter
from pathlib import Path
from typing import Any
from unittest import mock

import transformers

from align_eval.model_backends._hf import architecture, forward

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT / "tests/support"))

import sweeping  # noqa: E402

LABELS = {
    "right": "Right",
    "refused": "Refused",
    "unbuilt": "Not buildable",
    "wrong": "Wrong",
}


class _Trusting(forward.Forward):
    """Reads a model as it will be read once it is listed."""

    def __init__(self, *arguments: Any, trust_hidden_states: bool, may_share: bool) -> None:
        super().__init__(*arguments, trust_hidden_states=True, may_share=may_share)


def write(rows: dict[str, str]) -> Counter[str]:
    """The list, and its counts in the manual."""
    head = f"# transformers {transformers.__version__}, by tools/architecture_sweep.py"
    architecture.VERDICTS.write_text(
        "\n".join([head, *(f"{kind}\t{rows[kind]}" for kind in sorted(rows))]) + "\n", "utf-8"
    )
    counts = Counter(LABELS[row.partition("\t")[0]] for row in rows.values())
    manual = ROOT / "docs/models.md"
    text = manual.read_text("utf-8")
    for label in set(LABELS.values()):
        text = re.sub(rf"(?m)^\| {label} \| \d+ \|", f"| {label} | {counts[label]} |", text)
    manual.write_text(re.sub(r"(?<=With transformers )[\d.]+\d", transformers.__version__, text), "utf-8")
    return counts


def main(named: list[str]) -> bool:
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    transformers.logging.disable_progress_bar()
    kinds = named or list(sweeping.kinds())
    lines = (line.partition("\t") for line in architecture.VERDICTS.read_text("utf-8").splitlines()[1:])
    rows = {kind: row for kind, _, row in lines if named or kind in kinds}
    architecture.verdicts().clear()  # so that each must pass the self-check too
    for kind in kinds:
        try:
            with mock.patch.object(forward, "Forward", _Trusting):
                verdict, *notes = sweeping.verdict(kind)
        except Exception as error:  # hf: failed, and not with a message of its own
            verdict, notes = "wrong", [repr(error)]
        rows[kind] = "\t".join([verdict, *(note[:120].strip() for note in notes)])
        print(kind, rows[kind], sep="\t", flush=True)
        counts = write(rows)
        gc.collect()
        gc.freeze()  # or each later collection walks through the code of all that came before
    print(dict(counts))
    return bool(counts["Wrong"])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
