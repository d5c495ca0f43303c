import numpy as np
import pytest
from running import norms, npz, one, table
from scipy.stats import entropy

from align_eval import compare, evaluate

COLUMNS, WORDS, VECTORS = norms(width=32)


def run(vectors):
    task = f"concepts:{table('words.csv', **COLUMNS)}"
    return evaluate(npz("m.npz", WORDS, vectors), task, metrics="ami", resamples=0)


def health(vectors):
    return one(run(vectors), layer="static")["health"]


def test_each_figure_is_its_formula(caplog):
    x = VECTORS.copy()
    x[0], x[1:5] = 0, x[5]
    norms = np.linalg.norm(x[1:], axis=1)
    unit = x[1:] / norms[:, None]
    assert health(x) == {
        **{"stimuli": 64, "vectors": 63, "distinct": 59, "constant": False, "width": 32},
        "norms": pytest.approx([norms.min(), np.median(norms), norms.max()], rel=1e-3),
        "effective_rank": pytest.approx(
            np.exp(entropy(np.linalg.svd(unit - unit.mean(axis=0))[1])), abs=0.01
        ),
    }
    assert "degenerate" not in caplog.text


def test_vectors_that_differ_by_rounding_are_one_and_a_large_offset_hides_none():
    jitter = 1 + 1e-7 * np.random.default_rng(0).normal(size=VECTORS.shape)
    assert health(VECTORS[np.arange(64) % 5] * jitter)["distinct"] == 5
    assert health(VECTORS + 1000)["distinct"] == 64


def test_the_run_warns_of_constant_layers_and_extreme_norms(caplog):
    run(np.stack([VECTORS, np.ones_like(VECTORS), VECTORS * np.r_[1000, [1] * 63][:, None]]))
    assert "at layer 1: every vector is the same" in caplog.text
    assert "at layer 2: the vectors' lengths run from" in caplog.text


def test_a_fall_of_the_effective_rank_fails_unless_a_score_improved_or_the_model_is_narrower():
    old, flat = run(np.stack([VECTORS] * 3)), VECTORS[:, :3] @ VECTORS[:3]
    comparison = compare(old, run(np.stack([VECTORS, flat, VECTORS])))
    assert [check.note for check in comparison.checks if check.failed] == [
        "the effective rank fell, at layer 1"
    ]
    assert compare(old, run(np.stack([VECTORS[:, :8]] * 3)), margin=1)
    noisy, clean = (run(norms(width=32, noise=noise)[2]) for noise in (4, 0.02))
    assert [change.verdict for change in compare(noisy, clean).changes if compare(noisy, clean)] == ["better"]


def test_a_fault_that_the_baseline_has_too_is_no_regression():
    model = np.stack([np.ones_like(VECTORS), VECTORS])
    assert compare(run(model), run(2 * model))
