"""Scores one model's layers against people's judgements."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from align_eval.core import Array, Concepts, Layer, Metric, Options, Representation
from align_eval.harness._execute.threads import threads
from align_eval.harness._plan.concept_set import ConceptSet
from align_eval.harness._score.statistics import Draw, Estimate, draws, measure, resample


@dataclass(frozen=True, kw_only=True)
class ConceptJob:
    data: ConceptSet
    condition: str | None
    vectors: Mapping[Layer, Array]
    """The words' and then the names' vectors; a row of NaN where the model has none."""
    metrics: Sequence[Metric]
    options: Options
    seed: int
    resamples: int
    explain: bool
    workers: int
    gpus = 0

    def run(self) -> Iterator[dict[Layer, list[Estimate]]]:
        with threads(self.workers) as run:
            found = run([partial(self._layer, vectors) for vectors in self.vectors.values()])
        yield dict(zip(self.vectors, found, strict=True))

    def _layer(self, vectors: Array) -> list[Estimate]:
        present = ~np.isnan(vectors[: self.data.size, 0])
        whole = self._sample(vectors, present, len(np.unique(self.data.labels[present])))

        def score(draw: Draw) -> dict[None, list[Estimate]]:
            if draw.kind == "whole":
                sample = replace(whole, whole=True, explain=self.explain)
            elif draw.kind == "half":
                sample = self._sample(vectors, present & draw.keeps(self.data.size), whole.k)
            else:  # People's side is permuted, so the model's clusters need not be found again.
                labels, ratings = (side[draw.order(len(side))] for side in (whole.labels, whole.typicality))
                sample = replace(whole, labels=labels, typicality=ratings)
            about: Options = {
                "n": len(sample.labels),
                "coverage": float(present.mean()),
                "condition": self.condition,
            }
            return {None: [found for metric in self.metrics for found in measure(metric, sample, **about)]}

        estimates = resample(score, draws(self.seed, self.resamples, 2 * self.resamples))[None]
        return [estimate.renumbered(np.flatnonzero(present)) for estimate in estimates]

    def _sample(self, vectors: Array, kept: Array, k: int) -> Concepts:
        data = self.data
        ratings = kept[data.rated[:, 0]]
        words, categories = data.rated[ratings].T
        return Concepts(
            items=Representation(vectors[: data.size][kept]),
            labels=data.labels[kept],
            names=vectors[data.size :],
            rated=np.column_stack([(np.cumsum(kept) - 1)[words], categories]),
            typicality=data.typicality[ratings],
            k=k,
            unit_length=data.protocol == "fair",
            seed=self.seed,
            options=self.options,
            whole=False,
        )
