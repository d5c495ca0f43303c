"""The families of tasks: each one's metrics, main scores and conditions.

A task of a family is written as `corpus_task(name=..., load=...)`, where `load` returns `corpus(...)`.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from align_eval.core import Main, Task
from align_eval.tasks._kinds.sentences import Condition, Sentences
from align_eval.tasks._wording import WORD_OPTIONS

UNSTATED = "Not stated in the copy that is downloaded"
"""The licence of most published norms."""

concept_task = partial(
    Task,
    metrics=("ami", "nmi", "ari", "silhouette", "typicality_rho", "l_objective"),
    main=(Main("ami", layer="peak"), Main("typicality_rho", layer="static")),
    options=WORD_OPTIONS,
)
similarity_task, triplets_task, responses_task = (
    partial(Task, metrics=(metric,), main=(Main(metric, layer="peak"),))
    for metric in ("similarity_rho", "odd_one_out", "encoding_r")
)

_ALIGNMENT = ("rsa", "procrustes", "linear_predictivity")

corpus_task = partial(
    Task, metrics=("rsa", "nw_rsa"), main=(Main("nw_rsa", params={"weights": "knn", "k_prop": 0.05}),)
)
pairs_task = partial(Task, metrics=(*_ALIGNMENT, "cf_rsa"), main=(Main("rsa", condition="intact"),))
groups_task = partial(Task, metrics=_ALIGNMENT, main=(Main("rsa", condition="neighbours"),))
perturbation_task = partial(
    Task, metrics=(*_ALIGNMENT, "cf_rsa"), main=(Main("rsa", condition="paraphrase"),)
)
off_manifold_task = partial(Task, metrics=_ALIGNMENT, main=(Main("rsa", condition="jabberwocky"),))


def corpus(texts: Sequence[str], **about: Any) -> Sentences:
    return Sentences([Condition(None, texts)], **about)


def pairs(texts: Sequence[str], perturbed: Sequence[str], **about: Any) -> Sentences:
    changed = Condition("perturbed", texts, perturbed=perturbed, skip=["rsa"])
    return Sentences([Condition("intact", texts), changed], **about)


def groups(texts: Sequence[str], names: Sequence[str], anchors: Sequence[str], **about: Any) -> Sentences:
    """`names` gives each text's group. `anchors` is empty, or follows the order in which groups appear."""
    among_anchors = [Condition("anchors", anchors)] if anchors else []
    return Sentences([Condition("neighbours", texts, groups=names), *among_anchors], **about)


def perturbations(texts: Sequence[str], forms: Mapping[str, Sequence[str]], **about: Any) -> Sentences:
    """Only the model under test gets the other forms."""
    changed = [Condition(name, texts, perturbed=form) for name, form in forms.items()]
    return Sentences([Condition("intact", texts), *changed], **about)


def off_manifold(forms: Mapping[str, Sequence[str]], **about: Any) -> Sentences:
    """Both models get the same form."""
    return Sentences([Condition(name, form) for name, form in forms.items()], **about)
