"""What concept tasks share: their metrics, main scores and options.

A concept task is `concept_task(name=..., load=...)`, where `load` returns `Norms` with `readouts(request)`.
"""

from functools import partial
from typing import Any

from align_eval.core import Main, Readout, Request, Task, UsageError

TEMPLATES = (
    "This is a {word}. ",
    "This is a {word}.",
    "The concept of {word} is",
    "When we think of {word}, we consider",
    "A typical {word} would be",
    "Examples of {word} include",
    "The category {word} contains",
    "One kind of {word} is",
)
"""Appendix E of Shani et al. The first is the paper's choice."""
POOLINGS = ("mean", "first", "last", "sentence")

CONCEPT_OPTIONS = {"template": "", "pooling": "mean"}

concept_task = partial(
    Task,
    metrics=("ami", "nmi", "ari", "silhouette", "typicality_rho", "l_objective"),
    main=(Main("ami", layer="peak"), Main("typicality_rho", layer="static")),
    options=CONCEPT_OPTIONS,
)


def readouts(request: Request, default_template: str = TEMPLATES[0]) -> dict[str | None, Readout]:
    """The readouts that the options ask for. `all` adds a condition for every other template or pooling."""
    template, pooling = request.options["template"] or default_template, request.options["pooling"]
    if template == "all" and default_template not in TEMPLATES:
        raise UsageError("template=all gives English templates, and this task is in another language.")
    if template != "all" and template.count("{word}") != 1:
        raise UsageError(f"The template '{template}' must hold {{word}} exactly once.")
    if pooling not in (*POOLINGS, "all"):
        raise UsageError.unknown("pooling", pooling, (*POOLINGS, "all"))
    templates = TEMPLATES if template == "all" else [template]
    poolings: Any = POOLINGS if pooling == "all" else [pooling]
    first, *others = (Readout(text, how) for text in templates for how in poolings)
    return {None: first} | {f"{readout.pooling}: {readout.template}": readout for readout in others}
