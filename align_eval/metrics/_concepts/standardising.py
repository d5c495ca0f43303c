"""The vectors that clustering, typicality and L work on.

In a decoder a few huge dimensions would decide every distance. So under `fair` each dimension is standardised
over the task's words, and each vector then gets unit length. Halves keep the whole sample's mean and scale.
"""

from dataclasses import replace

from align_eval.core import Array, Concepts, Representation
from align_eval.metrics._common import standardiser, unit_length


def under_protocol(sample: Concepts) -> Concepts:
    """The categories' names take their mean and scale from the words."""
    if not sample.unit_length:
        return sample
    whole, _ = sample.items.source or (sample.items, None)
    mean, scale = whole.derive(_mean_and_scale)
    return replace(sample, items=sample.items.derive(_standardised), names=(sample.names - mean) * scale)


def _mean_and_scale(words: Representation) -> tuple[Array, Array]:
    return standardiser(words.vectors)


def _standardised(words: Representation) -> Representation:
    if words.source:
        whole, rows = words.source
        return whole.derive(_standardised).subset(rows)
    mean, scale = words.derive(_mean_and_scale)
    return Representation(unit_length((words.vectors - mean) * scale), device=words.device)
