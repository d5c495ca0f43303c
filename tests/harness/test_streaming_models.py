"""A plugin's model that takes all of a run's stimuli at once."""

import logging

import numpy as np
from running import Plugin, Spy, corpus, sentences

from align_eval import evaluate
from align_eval.harness import _progress


class Streaming(Spy):
    """Gives what `Spy` gives, one vector at a time and backwards. It leaves out the first `missing` stimuli."""

    def __init__(self, missing=0):
        super().__init__()
        self.calls, self.missing = [], missing

    def open(self, target, settings):
        def stream(wanted, folder):
            self.calls.append(dict(wanted))
            yield 0.5
            for shown in reversed(list(wanted)[self.missing :]):
                for layer in wanted[shown]:
                    yield [shown], model.encode([shown], [layer])

        model = super().open(target, settings)
        model.stream = stream
        return model


def records(backend, tmp_path, monkeypatch):
    monkeypatch.setenv("ALIGN_EVAL_CACHE_DIR", str(tmp_path / type(backend).__name__))
    tasks = [corpus(tmp_path / f"{n}.csv", sentences(n)) for n in (8, 10)]
    how = {"reference": "random:", "metrics": "rsa", "resamples": 0, "plugins": [Plugin(backends=[backend])]}
    return evaluate("spy:a", tasks, **how).records


def test_it_is_asked_once_for_all_tasks_and_scores_as_through_encode(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(_progress, "_LONG", 0)
    backend = Streaming()
    with caplog.at_level(logging.INFO, "align_eval"):
        found = [record["value"] for record in records(backend, tmp_path, monkeypatch)]
    assert np.isfinite(found).all()
    assert found == [record["value"] for record in records(Spy(), tmp_path, monkeypatch)]
    assert [len(wanted) for wanted in backend.calls] == [10]
    assert "Encoding with spy:a: 50%, about 1 min left" in caplog.text


def test_a_stream_that_ends_early_fails_and_names_what_it_left_out(tmp_path, monkeypatch):
    reasons = {record["reason"] for record in records(Streaming(missing=1), tmp_path, monkeypatch)}
    assert reasons == {"spy:a gave nothing at layer 1 for 'This is sentence number 0.'."}
