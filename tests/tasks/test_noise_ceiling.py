import numpy as np
import pytest
from scipy.stats import spearmanr

from align_eval.tasks._kinds.ceilings import noise_ceiling


def rate(truth, noise, rng):
    """Each category's own 28 raters, who have personal biases and leave a few blanks."""
    panels = (
        truth[..., None] + rng.normal(0, noise, (*truth.shape, 28)) + rng.normal(0, 1, (len(truth), 1, 28))
    )
    panels[rng.random(panels.shape) < 0.02] = np.nan
    return panels


@pytest.mark.parametrize("noise", [2, 5])
def test_the_ceiling_is_what_the_true_values_score(noise):
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(15, 100))
    repeats = [np.nanmean(rate(truth, noise, rng), axis=2) for _ in range(20)]
    expected = np.mean([spearmanr(truth.ravel(), means.ravel()).statistic for means in repeats])
    assert noise_ceiling(list(rate(truth, noise, rng))) == pytest.approx(expected, abs=0.025)


def test_raters_who_agree_give_a_ceiling_of_one_in_panels_of_any_size():
    panels = [np.tile([[1.0], [5.0], [3.0]], 4), np.tile([[2.0], [4.0]], 7)]
    assert noise_ceiling(panels) == pytest.approx(1)


def test_the_ceiling_is_the_same_every_time():
    rng = np.random.default_rng(1)
    panels = list(rate(rng.normal(size=(2, 20)), 2, rng))
    assert noise_ceiling(panels) == noise_ceiling(panels)
