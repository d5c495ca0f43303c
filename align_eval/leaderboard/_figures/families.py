"""Tells which models are one design at several sizes, from their records alone."""

import re
from collections.abc import Iterable

from align_eval._results import Record, grouped

_SIZE = re.compile(r"\d+(\.\d+)?[kmb]|[lh]\d+|tiny|mini|x*small|base|medium|x*large|x+l|huge")


def families(records: Iterable[Record]) -> dict[str, str]:
    """The family of each model that has a relative of another size.

    Relatives have one backend, architecture and set of options, and the same name but for the words that give a size.
    """
    sized = {r.model: r for r in records if r.provenance.model.reported("parameters") and not r.is_control}
    return {
        record.model: family
        for family, members in grouped(sized.values(), _family).items()
        if len({member.provenance.model.reported("parameters") for member in members}) > 1
        for record in members
    }


def _family(record: Record) -> str:
    model = record.provenance.model
    backend, colon, _ = (model.spec or "").partition(":")
    name = record.model.lower()
    if record.model == model.spec:  # Many models can be named with or without their owner on the hub.
        name = re.split("[:/]", name)[-1]
    words = re.split(r"[-_ ]+", name.removeprefix("distil"))
    stem = "-".join(word for word in words if not _SIZE.fullmatch(word))
    return f"{colon and backend}:{stem} {model.reported('architecture')} {sorted(model.options.items())}"
