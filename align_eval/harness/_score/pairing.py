"""The two pairing rules: what each layer of a model is compared with, and which scores are recorded of that."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

from align_eval.core import Judgements, Layer, Main, Metric, Traits
from align_eval.harness._jobs import Failure
from align_eval.harness._plan.layers import LayerChoice, LayerMatch, relative_depth, scored_layers
from align_eval.harness._plan.models import PlannedModel
from align_eval.harness._plan.tasks import PlannedTask
from align_eval.harness._run_state import RunState
from align_eval.harness._score.comparisons import LayerComparison, ModelLayer
from align_eval.harness._score.estimates import Estimate, over_model_pairs, over_references, with_drops
from align_eval.harness._score.peaks import SPLITS, over_layers
from align_eval.harness._score.recorder import PendingRecord, failure_records, record_without_value

Outcomes: TypeAlias = Mapping[LayerComparison, list[Estimate] | Failure]


class PairingRule(ABC):
    """All in which scoring against a task's data differs from scoring against other models."""

    waits_for_all_models = False
    """Whether a model's records hold something of the other models' scores."""

    def __init__(self, run: RunState, planned: PlannedTask, data: Judgements) -> None:
        self.run, self.plan, self.planned, self.data = run, run.plan, planned, data

    @abstractmethod
    def comparisons(self, model: PlannedModel) -> dict[LayerComparison, float]:
        """What must be scored for the model. Each has a depth, and those of one depth are scored together."""

    def metrics(self, comparison: LayerComparison) -> list[Metric]:
        return self.planned.metrics

    def splits(self, comparison: LayerComparison) -> int:
        """How many pairs of inner halves each draw needs, for a layer to be cross-fitted."""
        return 0

    def records(self, models: Sequence[PlannedModel], outcomes: Outcomes) -> list[list[PendingRecord]]:
        """What is recorded of each of these models, all of whose comparisons have an outcome."""
        return [list(self._records(model, outcomes)) for model in models]

    @abstractmethod
    def _records(self, model: PlannedModel, outcomes: Outcomes) -> Iterator[PendingRecord]: ...

    def _main(self, model: PlannedModel, estimate: Estimate, layer: Layer | str) -> Main | None:
        """The task's main score that the estimate at this layer is, if any."""
        for main in self.planned.task.main:
            if estimate.is_named_by(main) and self.planned.layer_choice(main).recorded_layer(model) == layer:
                return main
        return None


class AgainstData(PairingRule):
    """Each layer is scored against the task's own data, and a peak and a mean over the layers are added."""

    def __init__(self, run: RunState, planned: PlannedTask, data: Judgements) -> None:
        super().__init__(run, planned, data)
        self._choices = {name: LayerChoice.of(traits) for name, traits in planned.traits.items()}
        followed = {choice.guide for choice in self._choices.values() if choice.guide}
        self._guides = [
            self.plan.registry.find_metric(name) for name in sorted(followed - self._choices.keys())
        ]
        """The metrics that are scored only because another follows their peak."""
        self._swept = {m.fingerprint: self._layers_behind_peak(m) for m in self.plan.models if not m.failure}

    def _layers_behind_peak(self, model: PlannedModel) -> list[Layer]:
        """They are all of the model's or none, since the best of a few is no peak."""
        every: list[Layer] = [*model.hidden] or ["static"]
        return every if set(every) <= set(scored_layers(model, self.plan.options.layers)) else []

    def comparisons(self, model: PlannedModel) -> dict[LayerComparison, float]:
        layers = (
            [] if self.run.failure(self.planned, model) else scored_layers(model, self.plan.options.layers)
        )
        return {LayerComparison(None, ModelLayer(model.fingerprint, layer)): 0.0 for layer in layers}

    def metrics(self, comparison: LayerComparison) -> list[Metric]:
        return [*self.planned.metrics, *(self._guides if self._swept[comparison.tested.fingerprint] else ())]

    def splits(self, comparison: LayerComparison) -> int:
        cross_fits = any(choice.cross_fits for choice in self._choices.values())
        return SPLITS if cross_fits and len(self._swept[comparison.tested.fingerprint]) > 1 else 0

    def _records(self, model: PlannedModel, outcomes: Outcomes) -> Iterator[PendingRecord]:
        failure, layers = self.run.failure(self.planned, model), {}
        for comparison in self.comparisons(model):
            if isinstance(outcome := outcomes[comparison], Failure):
                failure = failure or outcome
            else:
                layers[comparison.tested.layer] = with_drops(outcome, self.data)
        if failure:
            yield from failure_records(self.planned, model, failure)
            return
        for layer, estimate in self._with_summaries(model, layers):
            main = self._main(model, estimate, layer)
            yield PendingRecord(estimate, layer, main=main, depth=relative_depth(model, layer))
        if "static" not in model.layers and len(model.layers) > 1:
            for main in self.planned.task.main:
                if self.planned.layer_choice(main).role == "static" and main.metric in self._choices:
                    yield record_without_value(self.planned, model, main, "the model has no static layer")

    def _with_summaries(
        self, model: PlannedModel, layers: Mapping[Layer, list[Estimate]]
    ) -> Iterator[tuple[Layer | str, Estimate]]:
        for layer, estimates in layers.items():
            yield from ((layer, estimate) for estimate in estimates if estimate.metric in self._choices)
        swept = {layer: layers[layer] for layer in self._swept[model.fingerprint]}
        guides = {guide.name: Traits.of(guide) for guide in self._guides}
        for name, summary in over_layers(swept, self.planned.traits, guides):
            if self._choices[summary.metric].recorded_layer(model) == "peak":
                yield name, summary


class AgainstModels(PairingRule):
    """A layer is scored against its counterpart in each reference, and a mean over the references is added."""

    def __init__(self, run: RunState, planned: PlannedTask, data: Judgements) -> None:
        super().__init__(run, planned, data)
        self.waits_for_all_models = self.plan.peers

    def comparisons(self, model: PlannedModel) -> dict[LayerComparison, float]:
        return {comparison: match.depth or 0.0 for match, _, comparison in self._matched(model)}

    def _matched(self, model: PlannedModel) -> Iterator[tuple[LayerMatch, PlannedModel, LayerComparison]]:
        """The model's layers with each reference, where neither model has failed."""
        if not self.run.failure(self.planned, model):
            for match, reference, counterpart in self.plan.matched_layers(model):
                if not self.run.failure(self.planned, reference):
                    theirs = ModelLayer(reference.fingerprint, counterpart)
                    yield (
                        match,
                        reference,
                        LayerComparison(theirs, ModelLayer(model.fingerprint, match.layer)),
                    )

    def records(self, models: Sequence[PlannedModel], outcomes: Outcomes) -> list[list[PendingRecord]]:
        records = super().records(models, outcomes)
        return _with_means_over_pairs(models, records) if self.plan.peers else records

    def _records(self, model: PlannedModel, outcomes: Outcomes) -> Iterator[PendingRecord]:
        references = self.plan.references_of(model)
        has_mean = len(references) > 1 and not self.plan.peers
        failures = {other: failure for other in references if (failure := self._failure(model, other))}
        scored: dict[LayerMatch, list[list[Estimate]]] = defaultdict(list)
        for match, reference, comparison in self._matched(model):
            if isinstance(outcome := outcomes[comparison], Failure):
                failures[reference] = outcome
            else:
                assert comparison.reference
                scored[match].append(outcome)
                yield from self._at(
                    model, match, [reference], comparison.reference.layer, outcome, not has_mean
                )
        for reference, failure in failures.items():
            yield from failure_records(self.planned, model, failure, [reference], ranked=not has_mean)
        if has_mean and failures:  # A mean over the rest would pass for the whole panel's.
            yield from failure_records(self.planned, model, next(iter(failures.values())), references)
        elif has_mean:
            for match, by_reference in scored.items():
                counterpart = match.counterparts[0] if len(set(match.counterparts)) == 1 else None
                means = over_references(by_reference, self.planned.traits)
                yield from self._at(model, match, references, counterpart, means, may_be_main=True)

    def _failure(self, model: PlannedModel, reference: PlannedModel) -> Failure | None:
        theirs = self.run.failure(self.planned, reference)
        return self.run.failure(self.planned, model) or (
            theirs and Failure(f"The reference {reference.name} failed: {theirs.reason}")
        )

    def _at(
        self,
        model: PlannedModel,
        match: LayerMatch,
        references: Sequence[PlannedModel],
        counterpart: Layer | None,
        estimates: Sequence[Estimate],
        may_be_main: bool,
    ) -> Iterator[PendingRecord]:
        for estimate in with_drops(estimates, self.data):
            yield PendingRecord(
                estimate,
                match.layer,
                main=self._main(model, estimate, match.layer) if may_be_main and match.is_main else None,
                depth=match.depth,
                references=references,
                reference_layer=counterpart,
                match_params=match.params,
            )


def _with_means_over_pairs(
    models: Sequence[PlannedModel], records: Sequence[Sequence[PendingRecord]]
) -> list[list[PendingRecord]]:
    """Among peers, each score at the penultimate layer also carries its mean over all pairs of models."""

    def score_of(record: PendingRecord) -> object:
        is_averaged = record.estimate.value is not None and (record.depth is None or record.is_main)
        return replace(record.estimate, params=record.params).key if is_averaged else None

    values: dict[object, dict[tuple[str, str], float]] = defaultdict(dict)
    for model, own in zip(models, records, strict=True):
        for record in own:
            if score := score_of(record):
                values[score][model.name, record.references[0].name] = record.estimate.value or 0.0
    means = {score: over_model_pairs(pairs) for score, pairs in values.items()}
    return [[replace(record, all_pairs=means.get(score_of(record))) for record in own] for own in records]
