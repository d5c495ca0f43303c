"""One property suite over every built-in metric: what it declares must leave its scores unchanged."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import related
from scipy.stats import ortho_group

from align_eval.core import Concepts, Design, Pair, Recording, Representation, Responses, Similarities
from align_eval.metrics import align_eval_metrics

CASES = [(metric, invariance) for metric in align_eval_metrics() for invariance in sorted(metric.invariances)]


def values(metric, sample):
    result = metric.score(sample)
    return [result] if isinstance(result, float) else [score.value for score in result]


def transformation(invariance, rng, n, width):
    if invariance == "rotation":
        rotation = ortho_group.rvs(width, random_state=rng)
        return lambda x: x @ rotation
    factor, shift = 10 ** rng.uniform(-3, 3), rng.normal(size=width) * 5
    order = np.random.default_rng(n).permutation(n)  # the same for both models
    return {"scale": lambda x: x * factor, "translation": lambda x: x + shift, "order": lambda x: x[order]}[
        invariance
    ]


def pairs(metric, invariance, rng, n, width):
    a, b = related(n, width, width + 3, seed=rng.integers(2**32))
    changed = b + rng.normal(size=b.shape)

    def pair(a, b, changed):
        if metric.name == "cf_rsa":
            return Pair(Representation(a), Representation(changed), b_intact=Representation(b))
        return Pair(Representation(a), Representation(b))

    if invariance == "symmetry":
        return pair(a, b, changed), pair(b, a, changed)
    on_a, on_b = (transformation(invariance, rng, *x.shape) for x in (a, b))
    return pair(a, b, changed), pair(on_a(a), on_b(b), on_b(changed))


def concepts(metric, invariance, rng, n, width):
    names, labels = rng.normal(size=(4, width)), np.arange(n) % 4
    x = names[labels] + rng.normal(size=(n, width))
    rated = np.column_stack([np.arange(n), labels])
    sample = Concepts(
        items=Representation(x), labels=labels, names=names, rated=rated, typicality=rng.normal(size=n), k=4
    )
    change = transformation(invariance, rng, n, width)
    if invariance == "order":
        moved = {
            "labels": change(labels),
            "rated": np.column_stack([np.argsort(change(np.arange(n))), labels]),
        }
    else:
        moved = {"names": change(names)}
    return sample, replace(sample, items=Representation(change(x)), **moved)


def judged(metric, invariance, rng, n, width):
    x, rows, change = rng.normal(size=(n, width)), np.arange(n), transformation(invariance, rng, n, width)
    if metric.takes is Responses:
        fields = {"design": Recording(rows, x[:, :2] + rng.normal(size=(n, 2)), rows), "fitted": rows}
    elif metric.takes is Similarities:
        fields = {"design": Design((rows[:, None] + [0, 1]) % n), "ratings": rng.normal(size=n)}
    else:
        fields = {"design": Design((rows[:, None] + [0, 1, 2]) % n), "choices": rng.integers(4, size=(n, 3))}
    sample = metric.takes(items=Representation(x), rows=rows, **fields)
    moved = {"design": Design(np.argsort(change(rows))[sample.design.shown])} if invariance == "order" else {}
    return sample, replace(sample, items=Representation(change(x)), **moved)


def under(protocol, metric, sample):
    options = {**metric.traits.options, **metric.traits.by_protocol.get(protocol, {})}
    if metric.takes is Concepts:
        return replace(sample, options=options, unit_length=protocol == "fair")
    return replace(sample, options=options) if metric.takes is Pair else sample


@pytest.mark.parametrize(("metric", "invariance"), CASES, ids=[f"{m.name}-{name}" for m, name in CASES])
@settings(max_examples=6)
@given(seed=st.integers(0, 2**32), n=st.integers(20, 60), width=st.integers(5, 70))
def test_a_declared_invariance_holds(metric, invariance, seed, n, width):
    make = {Pair: pairs, Concepts: concepts}.get(metric.takes, judged)
    samples = make(metric, invariance, np.random.default_rng(seed), n, width)
    for protocol in ("fair", "paper"):
        before, after = (values(metric, under(protocol, metric, sample)) for sample in samples)
        assert before
        assert None not in before
        assert after == pytest.approx(before, abs=1e-5)
