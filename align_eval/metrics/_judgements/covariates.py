"""How a metric reports its scores where the data has covariates."""

from collections.abc import Callable
from dataclasses import replace

from align_eval.core import Covariates, Score, Undefined


def with_covariates(
    covariates: Covariates | None,
    *,
    plain: Callable[[bool], Score],
    beyond: Callable[[bool], Score],
    alone: Callable[[], Score],
) -> list[Score]:
    """The main score, and beside it the other of `plain` and `beyond`, and the covariates' own.

    `plain` and `beyond` are told whether they give the main score, which alone needs per-item results. It has no
    params, so `Main(metric)` names it. The others have `covariates` as `ignored`, `partialled` or `alone`.
    """
    if covariates is None:
        return [attempt(lambda: plain(True))]
    name = covariates.name
    whole = attempt(lambda: plain(not covariates.main))
    # A noise ceiling bounds what can be explained in all, and not the share that the covariates leave.
    rest = replace(attempt(lambda: beyond(covariates.main)), has_ceiling=False)
    rest = replace(rest, details={**rest.details, "beyond": name})
    own = replace(attempt(alone), params={"covariates": "alone"}, beside=f"{name} alone")
    if covariates.main:
        return [rest, replace(whole, params={"covariates": "ignored"}, beside="plain score"), own]
    return [whole, replace(rest, params={"covariates": "partialled"}, beside=f"beyond {name}"), own]


def attempt(score: Callable[[], Score]) -> Score:
    """One form of a score may be undefined where the others are not."""
    try:
        return score()
    except Undefined as reason:
        return Score(None, reason=str(reason))
