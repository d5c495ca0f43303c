"""The choice of a ridge penalty, against refitting with each row left out."""

import numpy as np
import oracles
import pytest
from sklearn.linear_model import Ridge, RidgeCV

from align_eval.metrics import encoding_r, linear_predictivity
from align_eval.metrics._ridge import leave_one_out

GRID = np.logspace(-4, 4, 33)


def with_a_near_copy(n=100, width=128):
    """More dimensions than rows, and two rows that are nearly equal in both models."""
    a, b = oracles.related(n, width, width, noise=3)
    twins = [x.copy() for x in (a, b)]
    for x in twins:
        x[1] = x[0] + 0.01 * np.random.default_rng(1).normal(size=width)
    return (a, b), twins


@pytest.mark.parametrize("width", [5, 40])
def test_the_penalty_is_the_one_that_refitting_finds(width):
    rng = np.random.default_rng(width)
    x = rng.normal(size=(18, width))
    y = x[:, :3] @ rng.normal(size=(3, 4)) + rng.normal(size=(18, 4))
    u, s, _ = np.linalg.svd(x - x.mean(axis=0), full_matrices=False)
    u, eigenvalues = u[:, s > 1e-9], s[s > 1e-9] ** 2
    penalties = GRID * eigenvalues.mean()

    def errors(out):  # every penalty at once, each on its own copy of the targets
        fit = Ridge(penalties.repeat(4), solver="svd").fit(x[~out], np.tile(y[~out], 33))
        return ((fit.predict(x[out]) - np.tile(y[out], 33)) ** 2).reshape(-1, 33, 4).sum(axis=(0, 2))

    best = penalties[np.argmin(sum(errors(out) for out in np.eye(18, dtype=bool)))]
    assert leave_one_out(u, eigenvalues, y - y.mean(axis=0)) == pytest.approx(best)


def test_a_near_copy_does_not_drop_the_penalty():
    clean, twins = with_a_near_copy()
    scale = np.var(twins[1], axis=0).sum()  # about the mean eigenvalue
    expected = oracles.mapped(*twins, None, lambda a, b: RidgeCV(GRID[12:22] * scale).fit(b, a).coef_.T)
    assert linear_predictivity(*twins) == pytest.approx(expected, abs=0.005)
    assert encoding_r(*twins[::-1]) == pytest.approx(encoding_r(*clean[::-1]), abs=0.02)
