"""Where the reference is the task's own data: each layer is scored, and the records add a peak and a mean."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from align_eval.core import Judgements, Layer, Metric, Traits
from align_eval.harness._failure import Failure
from align_eval.harness._plan.layers import chosen, depth
from align_eval.harness._plan.links import Link, Side
from align_eval.harness._plan.models import Subject
from align_eval.harness._plan.tasks import PlannedTask
from align_eval.harness._run_state import Draft, Run
from align_eval.harness._score.cross_fit import SPLITS
from align_eval.harness._score.recorder import Recorder
from align_eval.harness._score.statistics import Estimate
from align_eval.harness._score.summaries import over_layers, with_drops


class AgainstData:
    summarises_all = False

    def __init__(self, run: Run, recorder: Recorder, planned: PlannedTask, data: Judgements) -> None:
        self._run, self._recorder, self._planned, self._data = run, recorder, planned, data
        registry = run.plan.registry
        self._traits = {metric.name: Traits.of(metric) for metric in planned.metrics}
        unasked = {traits.peak for traits in self._traits.values()} - {"own", "cross_fitted", *self._traits}
        self._guides = [registry.find_metric(name) for name in sorted(unasked)]
        self._traits |= {guide.name: replace(Traits.of(guide), peak="own") for guide in self._guides}
        self._sweeps = {s.fingerprint: self._swept(s) for s in run.plan.models if not s.failure}

    def _layers(self, subject: Subject) -> list[Layer]:
        return chosen(subject, self._run.plan.options.layers)

    def _swept(self, subject: Subject) -> list[Layer]:
        """The layers behind `peak` and `mean`: all of them or none, since the best of a few is no peak."""
        every: list[Layer] = [*subject.hidden] or ["static"]
        return every if set(every) <= set(self._layers(subject)) else []

    def links(self, subject: Subject) -> dict[Link, float]:
        layers = [] if self._run.failure(self._planned, subject) else self._layers(subject)
        return {Link(None, Side(subject.fingerprint, layer)): 0.0 for layer in layers}

    def metrics(self, link: Link) -> list[Metric]:
        """Those that were asked for, and those that choose their peaks."""
        return [*self._planned.metrics, *(self._guides if self._sweeps[link.b.fingerprint] else ())]

    def splits(self, link: Link) -> int:
        cross_fits = any(traits.peak == "cross_fitted" for traits in self._traits.values())
        return SPLITS if cross_fits and len(self._sweeps[link.b.fingerprint]) > 1 else 0

    def records(
        self, subjects: Sequence[Subject], results: Mapping[Link, list[Estimate] | Failure]
    ) -> list[list[Draft]]:
        return [
            list(self._records(subject, {link.b.layer: results[link] for link in self.links(subject)}))
            for subject in subjects
        ]

    def _records(self, subject: Subject, found: Mapping[Layer, list[Estimate] | Failure]) -> Iterator[Draft]:
        recorder, planned = self._recorder, self._planned
        failures = [
            self._run.failure(planned, subject),
            *(f for f in found.values() if isinstance(f, Failure)),
        ]
        if failure := next(filter(None, failures), None):
            yield from (recorder.without_value(planned, subject, main, failure) for main in planned.stand_ins)
            return
        layers = {at: with_drops(each, self._data) for at, each in found.items() if isinstance(each, list)}
        provenance, asked = recorder.provenance(planned, subject), [metric.name for metric in planned.metrics]
        for at, estimate, serves in self._rows(subject, layers):
            if estimate.metric in asked:
                yield recorder.record(
                    planned,
                    subject,
                    estimate,
                    layer=at,
                    serves=serves,
                    provenance=provenance,
                    depth=depth(subject, at),
                )
        if "static" not in subject.layers and len(subject.layers) > 1:
            for main in planned.mains:
                if main.layer == "static" and main.metric in asked:
                    yield recorder.without_value(planned, subject, main, "the model has no static layer")

    def _rows(
        self, subject: Subject, layers: Mapping[Layer, list[Estimate]]
    ) -> Iterator[tuple[Layer | str, Estimate, list[Layer | str]]]:
        """Each score, with the layers that it stands for. A model's only layer serves wherever one is asked for."""

        def is_own_peak(estimate: Estimate) -> bool:
            return len(subject.layers) == 1 and self._traits[estimate.metric].peak == "cross_fitted"

        for at, estimates in layers.items():
            serves: list[Layer | str] = [at, "static"] if len(subject.layers) == 1 else [at]
            yield from ((at, each, [*serves, "peak"] if is_own_peak(each) else serves) for each in estimates)
        swept = {layer: layers[layer] for layer in self._sweeps[subject.fingerprint]}
        for name, summary in over_layers(swept, self._traits):
            if not is_own_peak(summary):
                yield name, summary, [name]
