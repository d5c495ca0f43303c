"""The architectures that the sweep found `hf:` to read rightly, and the check that any other must pass."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from align_eval.core import AlignEvalError
from align_eval.model_backends._hf._run.batching import Ids

if TYPE_CHECKING:
    from align_eval.model_backends._hf._run.forward import Forward

LIST = Path(__file__).with_name("architectures.tsv")
"""Written by tools/architecture_sweep.py."""
_TOKENS = 48


@cache
def verdicts() -> dict[str, str]:
    rows = (line.split("\t") for line in LIST.read_text(encoding="utf-8").splitlines() if line[0] != "#")
    return {kind: verdict for kind, verdict, *_ in rows}


def is_listed(config: Any, trust_remote_code: bool) -> bool:
    """Whether the sweep found the architecture to be read rightly. It never saw a checkpoint's own code."""
    foreign = not type(config).__module__.startswith("transformers.")
    if foreign or (trust_remote_code and hasattr(config, "auto_map")):
        return False
    text = getattr(getattr(config, "text_config", None), "model_type", "")
    return (verdicts().get(f"{config.model_type}+{text}") or verdicts().get(config.model_type)) == "right"


def self_check(forward: "Forward", name: str, sample: Ids, limit: int | None) -> None:
    """Batches, and passes that are cut short, must give what a whole pass over one text gives."""
    import torch

    length = min(_TOKENS, limit or _TOKENS)
    one, other = ((sample[:1] + ids * length)[:length] for ids in (sample[1:], sample[:0:-1]))
    layers = forward.layers
    alone = forward.states([one], layers)
    cases = {"beside another text": forward.states([other, one], layers)}
    if forward.causal:
        cases["without the end of its text"] = forward.states([one[: length // 3]], layers)
    for case, states in cases.items():
        for layer, state in states.items():
            found, expected = state[-1].float().mean(0), alone[layer][0, : state.shape[1]].float().mean(0)
            tolerance = 1e-3 if state.dtype is torch.float32 else 0.1
            if (error := float((found - expected).norm() / expected.norm())) > tolerance:
                raise AlignEvalError(
                    f"{name} failed the self-check, so its vectors cannot be trusted: {case}, layer {layer} "
                    f"changes by {error:.2g}, relative."
                )
