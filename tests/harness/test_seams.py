"""What a plugin tells the harness in place of being known by name."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from running import Plugin, Spy, corpus, npz, one, sentences

from align_eval import evaluate, kit
from align_eval.core import Judgements, Main, Pair, Score, Task, Traits, UsageError
from align_eval.registry import Registry


def fail(request):
    raise RuntimeError("no data")


def failure_of(task, own_metrics=(), **options):
    plugin = Plugin(tasks=[replace(task, name="mine", load=fail)], metrics=own_metrics)
    record, *_ = evaluate("random:", "mine", plugins=[plugin], **options)
    assert record["reason"] == "RuntimeError: no data"
    return record["against"], record["reference"], record["layer"]


@pytest.mark.parametrize(
    ("name", "options", "against"),
    [
        ("tuckute_fmri", {}, ("data", "brain", "peak")),
        ("binder_features", {}, ("data", "human", "peak")),
        ("responses:", {}, ("data", "human", "peak")),
        ("responses:", {"task_args": {"brain": "true"}}, ("data", "brain", "peak")),
        ("rosch75", {"metrics": "rsa"}, ("data", "human", "peak")),
        ("nwrsa_web", {}, ("model", "panel", "static")),
        ("nwrsa_web", {"reference": "bow:"}, ("model", "bow:", "static")),
    ],
)
def test_a_built_in_task_that_fails_to_load_says_what_it_was_against(name, options, against):
    assert failure_of(Registry().tasks[name], **options) == against


@pytest.mark.parametrize(
    ("of_kind", "of_task", "against"),
    [
        (None, "", ("model", "panel", "static")),
        ("monkey", "", ("data", "monkey", "peak")),
        ("human", "brain", ("data", "brain", "peak")),
        ("human", "model", ("model", "panel", "static")),
    ],
)
def test_a_plugins_task_that_fails_to_load_is_against_what_it_or_its_kind_says(of_kind, of_task, against):
    class Sample:
        pass

    @dataclass(frozen=True)
    class Kind(Judgements):
        takes = Sample
        reference = of_kind

    task = Task(name="", load=fail, metrics=["mine"], main=[Main("mine")], reference=of_task)
    assert failure_of(task, [kit.Declared("mine", Kind.takes, float)]) == against


def test_a_main_score_at_a_numbered_layer_is_refused():
    task = replace(Registry().tasks["starter_concepts"], name="mine", main=[Main("ami", layer=3)])
    with pytest.raises(UsageError, match=r"Unknown value of Main\.layer '3'"):
        evaluate("random:", "mine", plugins=[Plugin(tasks=[task])])


def test_a_metric_says_which_of_its_details_a_mean_keeps_and_how():
    def widths(pair):
        width = pair.a.vectors.shape[1]
        return [Score(0.5, details={"widest": width, "width": width})]

    texts = sentences(20)
    model, *references = (
        npz(f"{width}.npz", texts, np.random.default_rng(width).normal(size=(20, width)))
        for width in (4, 7, 5)
    )
    metric = kit.Declared("mine", Pair, widths, traits=Traits(combine_details={"widest": max}))
    how = {"reference": references, "metrics": "mine", "resamples": 0, "plugins": [Plugin(metrics=[metric])]}
    details = one(evaluate(model, corpus("c.csv", texts), **how), reference="panel")["details"]
    assert (details["widest"], "width" in details) == (7, False)


def test_a_backend_can_wrap_a_live_object_of_its_own():
    class Network:
        pass

    class Wrapper(Spy):
        def wraps(self, live):
            return isinstance(live[0], Network)

        def wrap(self, network, settings):
            return self.open("live", settings)

    how = {"tasks": "starter_concepts", "metrics": "ami", "layers": 0, "resamples": 0, "limit": 40}
    record, *_ = evaluate(Network(), plugins=[Plugin(backends=[Wrapper()])], **how)
    assert (record["model"], record["status"]) == ("live:Network", "ok")
    with pytest.raises(UsageError, match=r"Expected a spec such as 'hf:gpt2'.* not a Network"):
        evaluate(Network(), **how)
