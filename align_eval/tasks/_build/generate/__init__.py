"""Builds equivalence classes and paraphrases with language models, as in Appendix B of Wu and Khosla."""

import csv
from collections.abc import Mapping
from pathlib import Path

from align_eval._storage import replacing
from align_eval.core import UsageError
from align_eval.tasks._build.generate.chat import Chat, Server
from align_eval.tasks._build.generate.journal import Journal
from align_eval.tasks._build.generate.pipeline import Groups, Pairs, Pipeline
from align_eval.tasks._sentences.equivalence_rules import MIN_OPENINGS, VARIED_OPENINGS


def generate(kind: str, count: int, neighbours: int, servers: Mapping[str, Server], path: Path) -> Pipeline:
    """Write up to `count` groups or pairs to `path`. `servers` has a generator, an auditor, maybe a guard."""
    if kind in VARIED_OPENINGS and neighbours < MIN_OPENINGS:
        raise UsageError(f"A {kind} group needs {MIN_OPENINGS} different openings, so as many neighbours.")
    if path.suffix != ".csv":
        raise UsageError(f"The output is a CSV file, so '{path}' must end in .csv.")
    state = path.with_suffix(".state.json")
    if path.exists() and not state.exists():
        raise UsageError(f"'{path}' exists, and has no state file to resume from. Choose another path.")

    settings = {"kind": kind, "count": count, "neighbours": neighbours}
    journal = Journal(state, settings, {role: server.model for role, server in servers.items()})
    chat = Chat(servers, journal)
    pipeline = Pairs(chat, kind) if kind == "paraphrase" else Groups(chat, kind, neighbours)
    # A pass that is replayed in full and falls short was an earlier run's. This run gets one more.
    while len(pipeline.accepted) < count and not journal.grew:
        pipeline.add(count - len(pipeline.accepted))

    if pipeline.accepted:
        with replacing(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows(pipeline.rows())
    return pipeline
