"""Which rows of an experiment's log are its trials. The others hold instructions, fixations and the like."""

import re
from collections.abc import Sequence

import numpy as np

from align_eval.core import Request, UsageError
from align_eval.tasks._user.grid import excerpt, fold, listed, tidy
from align_eval.tasks._user.table import Table

_KINDS_OF_ROW = {"zonetype": "zonetype", "responsetype": "eventindex", "trialtype": "timeelapsed"}
"""The columns in which Gorilla and jsPsych say what wrote a row, each with one that shows the file to be theirs."""


def keep_trials(
    request: Request, table: Table, items: Sequence[str], answer: str, chosen: bool = False
) -> None:
    """Leave out the other rows. A slider's every move and a button's number look like ratings, so kinds never mix."""
    columns = {_key(name): role for role, name in table.titles.items()}
    columns |= {_key(name): name for name in table.extras}
    selecting, _, values = request.options["where"].partition("=")
    if selecting:
        if _key(selecting) not in columns:
            raise UsageError.unknown("column", selecting, [*table.extras][:200])
        cells, wanted = table.column(columns[_key(selecting)]), {*map(fold, values.split(","))}
        if unknown := sorted(wanted - {*map(fold, cells.texts)}):
            raise UsageError.unknown(f"value of {selecting}", unknown[0], [*map(tidy, cells.texts[:200])])
        table.remove(~cells.where(lambda cell: fold(cell) in wanted))
    table.leave_out_other_rows(items, [answer], chosen)
    for key, sign in _KINDS_OF_ROW.items():
        if key in columns and sign in columns and key != _key(selecting):
            kinds = table.column(name := columns[key])
            counts = np.bincount(kinds.codes[~table.column(answer).where(table.missing.__contains__)])
            found = [f"{excerpt(tidy(kinds.texts[at]))} ({counts[at]:,})" for at in np.flatnonzero(counts)]
            if len(found) > 1:
                raise UsageError(
                    f"{request.path} has answers in several kinds of row, by its column {name}: {listed(found, 10)}. "
                    f"Keep the trials with --task-arg where='{name}=VALUE', or several as VALUE,VALUE."
                )


def _key(name: str) -> str:
    return re.sub("[ _.]", "", fold(name))
