"""Neighbourhood-weighted RSA: equations 1 and 2 of Wu & Khosla, and their graded weights."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from align_eval.core import Array, Options, Pair, Score, Undefined, UsageError
from align_eval.metrics._common import as_pair
from align_eval.metrics._pairs.distances import Centre, centring
from align_eval.metrics._pairs.mutual_knn import per_item
from align_eval.metrics._pairs.pair_sums import PAIR_SUM_TRAITS, Distances, PairSum, PairSumMetric

SETTINGS: tuple[Options, ...] = (
    *({"weights": "knn", "k_prop": k_prop} for k_prop in (0.005, 0.01, 0.02, 0.05, 0.1, 0.2)),
    *(
        {"weights": weights, "tau": tau}
        for weights in ("geomean", "max")
        for tau in (0.01, 0.03, 0.1, 0.3, 1.0)
    ),
)
_FEW_PAIRS = 10


def nw_rsa(
    a: ArrayLike,
    b: ArrayLike,
    *,
    k_prop: float | None = None,
    tau: float | None = None,
    weights: Literal["knn", "geomean", "max"] | None = None,
    centre: Centre = "items",
) -> float:
    """The weighted correlation of the ranks u and v of two models' distances, ranked once over all pairs.

        NW-RSA = sum(W u' v') / sqrt(sum(W u'^2) sum(W v'^2)),   u' = u - sum(W u) / sum(W)          (1)

        knn       W = 1 if either item is among the other's k nearest in either model, else 0        (2)
        geomean   W = sqrt(exp(-D_A / tau) exp(-D_B / tau))
        max       W = max(exp(-D_A / tau), exp(-D_B / tau))

    Give `k_prop`, for k = round(k_prop N) within 1..N-1, or `tau`, whose weights are `geomean` unless set.
    With neither, it is the main score's setting, `k_prop=0.05`. Unrelated models score about -0.6 under
    `knn`, not 0. `centre` is as in `rsa`.
    """
    weights = weights or ("knn" if tau is None else "geomean")
    if weights not in ("knn", "geomean", "max"):
        raise UsageError.unknown("weights", weights, ("knn", "geomean", "max"))
    if weights == "knn":
        k_prop = 0.05 if k_prop is None else k_prop
        if tau is not None or not 0 < k_prop <= 1:
            raise UsageError("knn weights take a k_prop above 0 and at most 1, and no tau.")
    elif k_prop is not None or tau is None or not tau > 0:
        raise UsageError(f"{weights} weights take a tau above 0, and no k_prop.")
    pair = as_pair(a, b)
    (sums,) = moments(pair, [{"weights": weights, "k_prop": k_prop, "tau": tau}], centre).total(pair)
    return correlation(sums)


def moments(pair: Pair, settings: Sequence[Options], centre: Centre) -> PairSum[Array]:
    """For each setting, sum(W) and sum(W^2), the three sums of equation 1, and what merging them takes."""
    from align_eval.metrics._pairs import nw_rsa_kernel as kernel

    n = len(pair.a.vectors)
    schemes = tuple(setting["weights"] for setting in settings)
    ks = [min(max(round(s["k_prop"] * n), 1), n - 1) if s["weights"] == "knn" else None for s in settings]
    scales = tuple(k or setting["tau"] for k, setting in zip(ks, settings, strict=True))
    a, b = Distances(pair.a, centre), Distances(pair.b, centre)
    return PairSum(a, b, kernel.moments, kernel.merged, (schemes, scales), tuple(filter(None, ks)))


def correlation(sums: Array) -> float:
    """Equation 1, from one setting's moments."""
    uu, vv, uv = sums[2:5]
    if uu <= 0 or vv <= 0:
        raise Undefined("the pairs that carry weight all have the same distance")
    return float(np.clip(uv / (np.sqrt(uu) * np.sqrt(vv)), -1, 1))


def _sums(pair: Pair) -> list[PairSum[Array]]:
    return [moments(pair, SETTINGS, centring(pair))]


def _score(pair: Pair) -> list[Score]:
    """RSA weighted towards near pairs, at the paper's 16 settings."""
    scores = []
    for setting, sums in zip(SETTINGS, _sums(pair)[0].total(pair), strict=True):
        effective = float(sums[0] ** 2 / sums[1])
        flag = f"rests on {effective:.1f} effective pairs" if effective < _FEW_PAIRS else ""
        details = {"effective_pairs": effective}
        samples = per_item(pair) if setting.get("k_prop") == 0.05 else ()
        try:
            value = correlation(sums)
            scores.append(
                Score(value, params=setting, details=details, flag=flag, adjust=True, samples=samples)
            )
        except Undefined as reason:
            scores.append(Score(None, params=setting, details=details, reason=str(reason)))
    return scores


_TRAITS = replace(PAIR_SUM_TRAITS, combine_details={"effective_pairs": min})
METRICS = [PairSumMetric("nw_rsa", Pair, _score, {"scale", "order", "symmetry"}, _TRAITS, sums=_sums)]
