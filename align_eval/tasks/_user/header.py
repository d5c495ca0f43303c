"""Finding a table's header. It settles the sheet and the separator too."""

import re
from collections.abc import Sequence

from align_eval.core import Options, UsageError
from align_eval.tasks._user.grid import FAULT, HEADER_WITHIN, Grid, Row, excerpt, fold, listed

EACH_A_PARTICIPANT = (
    "If each participant has a column, name them all, as in --task-arg participant_columns='ann,bo,p*'"
)


class NoHeader(UsageError):
    """No row names all the columns that are needed."""


def title(cell: str) -> str:
    """`Word 1`, `word_1` and R's `Word.1` are all `word1`."""
    return re.sub(r"(?<=[^\W\d_])[ _.](?=\d$)", "", fold(cell))


def one_sheet(grids: Sequence[Grid], path: str) -> None:
    if len(sheets := [f"'{grid.sheet}'" for grid in grids if grid.sheet]) > 1:
        raise UsageError(
            f"{path} has a table on sheets {', '.join(sheets)}. Choose with --task-arg sheet=NAME."
        )


class Columns:
    """The columns that a task looks for."""

    def __init__(self, required: Sequence[str], optional: Sequence[str], options: Options) -> None:
        self._titles: dict[str, dict[str, str]] = {}
        """For each role, the title in the file that each of its names stands for."""
        self._needed = []
        self.renamed: set[str] = set()
        """The roles whose column an option names."""
        for role in (*required, *optional):
            names = role.split("|")
            renamed = {name: title(chosen) for name in names if (chosen := options[f"{name}_column"])}
            self._titles[names[0]] = renamed or {name: title(name) for name in names}
            if renamed or role in required:
                self._needed.append(names[0])
            if renamed:
                self.renamed.add(names[0])
        self.roles = [*self._titles]
        self.answer = required[-1].partition("|")[0] if "participant_columns" in options else ""
        """The role of which each participant may have a column."""
        firsts = [*map(self.title_of, self._needed)]
        if len(set(firsts)) < len(firsts):
            raise UsageError(f"The options name one column for two of {', '.join(self._needed)}.")
        self.of_lines = self._titles["text"]["text"] if list(required) == ["text"] else ""
        """The one column that a text file without a header can stand for."""

    def within(self, titles: Sequence[str]) -> dict[str, tuple[str, int]]:
        """The name and position of each role that is in this header. No column serves twice."""
        located: dict[str, tuple[str, int]] = {}
        for role in dict.fromkeys([*self._needed, *self._titles]):
            taken = [titles[position] for _, position in located.values()]
            for name, wanted in self._titles[role].items():
                if wanted in titles and wanted not in taken:
                    located.setdefault(role, (name, titles.index(wanted)))
        return located

    def title_of(self, role: str) -> str:
        return next(iter(self._titles[role].values()))

    def is_name_of(self, role: str, cell: str) -> bool:
        """pandas and R tell the second `rating` from the first as `rating.1`, and readr as `rating...4`."""
        return bool({title(cell), title(re.sub(r"\.+\d+$", "", cell))} & {*self._titles[role].values()})

    def find(self, candidates: list[Grid], path: str) -> tuple[Grid, Row]:
        """The first row that names every needed column."""
        headers, misses = [], []
        for grid in candidates:
            for depth, row in enumerate(grid.head[: 1 if grid.keyed else HEADER_WITHIN]):
                present = self.within([title(cell[:1_000]) for cell in row.cells])
                if not (missing := [role for role in self._needed if role not in present]):
                    headers.append((depth, grid, row))
                    break
                misses.append((missing, depth, row, grid))
        one_sheet([grid for _, grid, _ in headers], path)
        if headers:
            return min(headers, key=lambda match: (match[0], -len(match[2].cells)))[1:]
        if not misses:
            raise UsageError(f"{path} is empty.")
        missing, _, row, grid = min(misses, key=lambda miss: (len(miss[0]), miss[1], -len(miss[2].cells)))
        place = grid.origin(row) + (f" of sheet {grid.sheet!r}" if grid.sheet else "")
        if len(row.cells) == 1 and {*self._needed} <= {*self.within([*map(title, row.text.split())])}:
            raise UsageError(
                f"{path}, {place}: the columns are separated by spaces, which may also stand within an item. "
                "Separate them by tabs or commas."
            )
        wanted = " or ".join(repr("/".join(self._titles[role].values())) for role in missing)
        holds = listed([*map(excerpt, row.cells)], 20) or row.text.removeprefix(FAULT)
        wide = f" {EACH_A_PARTICIPANT}." if missing == [self.answer] else ""
        unhide = " If the column or its sheet is hidden, unhide it." if grid.sheet else ""
        raise NoHeader(
            f"{path} has no column named {wanted}. The likeliest header ({place}) holds: {holds}.{wide} "
            f"{'Otherwise add' if wide else 'Add'} or correct the header, or set "
            f"{' '.join(f'--task-arg {role}_column=NAME' for role in missing)}.{unhide}"
        )
