"""The hint for wide vectors goes through a private interface of llvmlite, and must never break a kernel."""

import numpy as np
import pytest
from numba import njit

from align_eval.metrics import _compile
from align_eval.metrics._compile import use_wide_vectors


@pytest.fixture(autouse=True)
def _probe_again():
    _compile._takes_the_hint.cache_clear()
    yield
    _compile._takes_the_hint.cache_clear()


def has_the_hint():
    @njit
    def total(values):
        use_wide_vectors()
        return values[0] + values[1]

    assert total(np.array([2.0, 3.0])) == 5
    return "prefer-vector-width" in total.inspect_llvm(total.signatures[0])


def test_the_hint_reaches_llvm():
    assert has_the_hint()


@pytest.mark.parametrize(
    "changed",
    [
        lambda builder: dict.update(builder.function.attributes, width=512),
        lambda builder: set.add(builder.function.attributes, "prefer-vector-width: 512"),
    ],
    ids=["the attributes have another type", "LLVM cannot parse the hint"],
)
def test_a_kernel_runs_without_a_hint_that_cannot_be_given(changed, monkeypatch):
    monkeypatch.setattr(_compile, "_ask_for_wide_vectors", changed)
    assert not has_the_hint()
