"""Whether rows of responses are independent, so that folds by row leak nothing."""

from collections.abc import Mapping, Sequence

import numpy as np

from align_eval.core import Array, UsageError
from align_eval.tasks._user.grid import excerpt

_STANDARD_ERRORS = 4
_MOST_CHANNELS = 256
_REACHES = (1, 4)
"""A row is compared with the next alone, which finds the shortest passages, and with the next four."""


def require_independent(
    texts: Sequence[str], responses: Array, channels: Array, blocks: Mapping[str, Sequence[str]], path: str
) -> None:
    """Refuse rows that resemble their neighbours: in the file, or once sorted by a column of possible `blocks`."""
    from scipy.stats import rankdata

    # Rows with one text share a fold anyway. Ranks keep two neighbouring outliers from deciding.
    rows = np.sort(np.unique(texts, return_index=True)[1])
    ranks = rankdata(responses[np.ix_(rows, channels[:: -(-len(channels) // _MOST_CHANNELS)])], axis=0)
    ranks = ranks[:, np.ptp(ranks, axis=0) > 0]
    ranks -= ranks.mean(axis=0)
    ranks /= ranks.std(axis=0)
    declare = "If the rows are independent, and only sorted, set --task-arg independent=true."
    for name, labels in blocks.items():
        if _are_dependent(ranks[np.argsort(np.asarray(labels)[rows], kind="stable")]):
            raise UsageError(
                f"{path}: rows with one {excerpt(name)} have related responses, which would leak across the folds. "
                f"Name that column with --task-arg block_column=NAME. {declare}"
            )
    if _are_dependent(ranks):
        raise UsageError(
            f"{path}: neighbouring rows have related responses, which would leak across the folds. Name each row's "
            f"run or set in a column block (in an .npz, the array blocks). {declare}"
        )


def _are_dependent(scores: Array) -> bool:
    """Whether nearby rows of z-scores agree, or disagree, far more than in a random order of the rows."""
    n, width = scores.shape
    if n < 10 or not width:
        return False
    # The mean and variance of the dot product of two different rows, however the channels correlate.
    mean = -width / (n - 1)
    squares = np.square(scores.T @ scores).sum() - np.square(np.vecdot(scores, scores)).sum()
    variance = max(squares / (n * (n - 1)) - mean**2, 1e-9)
    for reach in _REACHES:
        near = np.concatenate([np.vecdot(scores[lag:], scores[:-lag]) for lag in range(1, reach + 1)])
        if abs(near.mean() - mean) > _STANDARD_ERRORS * np.sqrt(variance / len(near)):
            return True
    return False
