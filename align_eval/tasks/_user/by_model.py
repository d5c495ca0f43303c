"""A user's table of numbers about models, such as their scores on other benchmarks."""

import logging

import pandas as pd

from align_eval._options import options_for
from align_eval.core import Frame, Options, Request, UsageError
from align_eval.tasks._user.grid import NUMBER, excerpt, fold
from align_eval.tasks._user.table import Table


def numbers_by_model(path: str, options: Options) -> Frame:
    table = Table(
        Request(path=path, options=options_for(path, Table.options("model"), {}, options)), ["model"]
    )
    models, columns = table.words("model"), {}
    for name in table.extras:
        given = [cell for cell in table.cells(name) if cell not in table.missing]
        if words := [cell for cell in given if not NUMBER.fullmatch(fold(cell).replace("−", "-"))]:
            logging.getLogger("align_eval").warning(
                f"Left out the column {name} of {path}: {excerpt(words[0])} is not a number."
            )
        elif given:
            columns[name] = table.values(name, blank_ok=True)
    table.finish()
    if not columns:
        raise UsageError(f"{path} has no column of numbers.")
    return pd.DataFrame(columns, models)
