"""One model's scores as a flat dictionary, the form that training logs take."""

import math

from align_eval._results.grouping import grouped
from align_eval._results.record import Record
from align_eval._results.result_set import ResultSet
from align_eval.core import UsageError


def flat_scores(results: ResultSet, model: str | None = None) -> dict[str, float]:
    models = grouped(results, lambda record: record.model)
    if model is None and len(models) > 1:
        raise UsageError(f"These results are of several models. Name one of them: {', '.join(models)}.")
    if model is not None and model not in models:
        raise UsageError.unknown("model", model, models)
    own = results if model is None else ResultSet(models[model])
    scores = {s.suite.name: math.nan if s.value is None or s.doubt else s.value for s in own.suite_scores()}
    for name, alike in grouped(own.where(lambda r: r.is_headline), lambda r: f"{r.task}/{r.metric}").items():
        # Main scores that share a task and a metric are named further, by what differs between them.
        differing = [texts for texts in zip(*map(_particulars, alike), strict=True) if len(set(texts)) > 1]
        for record, *further in zip(alike, *differing, strict=True):
            key = "/".join([name, *filter(None, further)])
            if record.status == "error" or record.doubt:
                scores[key] = math.nan
            elif record.value is not None:
                scores[key] = record.value
    return scores


def _particulars(record: Record) -> tuple[str, ...]:
    params = ",".join(f"{name}={value}" for name, value in record.params.items())
    return params, record.condition or "", record.stands_for or "", record.reference
