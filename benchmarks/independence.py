"""How often `responses:` refuses rows as related: independent rows, and passages that share an offset.

python benchmarks/independence.py
"""

import numpy as np

from align_eval.core import Array, UsageError
from align_eval.tasks._user.independence import require_independent

RANDOM = np.random.default_rng(0)
INDEPENDENT = {
    "normal": lambda n: RANDOM.normal(size=(n, 1)),
    "skewed": lambda n: np.exp(2 * RANDOM.normal(size=(n, 1))),
    "Likert": lambda n: RANDOM.integers(1, 8, (n, 3)).astype(float),
    "5% ones": lambda n: (RANDOM.random((n, 1)) < 0.05).astype(float),
    "10 correlated channels": lambda n: RANDOM.normal(size=(n, 1)) + 0.3 * RANDOM.normal(size=(n, 10)),
    "40 channels": lambda n: RANDOM.normal(size=(n, 40)),
}


def is_refused(responses: Array) -> bool:
    texts, channels = [f"{row:05}" for row in range(len(responses))], np.arange(responses.shape[1])
    try:
        require_independent(texts, responses, channels, {}, "")
    except UsageError:
        return True
    return False


def passages(channels: int, share: float) -> Array:
    """Forty passages of ten rows, whose offsets are that share of the variance."""
    offsets = RANDOM.normal(size=(40, channels)).repeat(10, axis=0)
    return np.sqrt(share) * offsets + np.sqrt(1 - share) * RANDOM.normal(size=(400, channels))


if __name__ == "__main__":
    for name, draw in INDEPENDENT.items():
        refused = sum(is_refused(draw(rows)) for rows in (20, 60, 200, 1000) for _ in range(2000))
        print(f"Independent, {name}: {refused} of 8,000")
    for channels in (1, 10):
        for share in (0.05, 0.1, 0.2, 0.5):
            rate = np.mean([is_refused(passages(channels, share)) for _ in range(500)])
            print(f"Passages, {channels} channel(s), {share:.0%} of the variance: {rate:.0%}")
