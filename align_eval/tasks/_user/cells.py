"""The cells under a header, kept by Arrow. Python sees each distinct word of a column once, and no plain number."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from align_eval.core import Array
from align_eval.tasks._user.grid import CELL, NUMBER, check_limits, tidy
from align_eval.tasks._user.missing import Missing

_BATCH = 2**21
"""Characters."""
_THOUSANDS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"


class Coded(NamedTuple):
    """Texts that repeat: `codes` holds a position in `texts` for each row, or several."""

    texts: list[str]
    codes: Array

    @staticmethod
    def side_by_side(columns: Sequence["Coded"]) -> "Coded":
        """The columns as one, whose texts are distinct."""
        known: dict[str, int] = {}
        places = [[known.setdefault(text, len(known)) for text in column.texts] for column in columns]
        codes = [np.array(at, np.int32)[column.codes] for at, column in zip(places, columns, strict=True)]
        return Coded([*known], np.column_stack(codes))

    def changed(self, change: Callable[[str], str]) -> "Coded":
        return Coded([*map(change, self.texts)], self.codes)

    def where(self, test: Callable[[str], object]) -> Array:
        return np.array([bool(test(text)) for text in self.texts], bool)[self.codes]

    def at(self, row: int) -> str:
        return self.texts[self.codes[row]]

    def tolist(self) -> list[str]:
        return np.array(self.texts, object)[self.codes].tolist()


class Cells:
    def __init__(self, rows: Iterable[tuple[int, str]], path: str) -> None:
        import pyarrow as pa
        import pyarrow.compute as pc

        self._batches, numbers, size, count, widest = [], [], 0, 0, 0
        for batch_numbers, texts in _batched(rows):
            self._batches.append(batch := pc.split_pattern(pa.array(texts, pa.string()), CELL))
            numbers.append(np.array(batch_numbers, np.int32))
            size, count = size + sum(map(len, texts)), count + len(texts)
            widest = max(widest, np.diff(batch.offsets).max(initial=0).item())
            check_limits(path, size=size, rows=count, columns=widest, cells=count * widest)
        self.widest = widest
        self.row_numbers = np.concatenate(numbers)

    def __len__(self) -> int:
        return len(self.row_numbers)

    def keep(self, rows: Array) -> None:
        parts = np.split(rows, np.cumsum([*map(len, self._batches)]))
        self._batches = [batch.filter(part) for batch, part in zip(self._batches, parts, strict=False)]
        self.row_numbers = self.row_numbers[rows]

    def text(self, row: int, position: int) -> str:
        for batch in self._batches:
            if row < len(batch):
                return tidy(cells[position].as_py()) if position < len(cells := batch[row].values) else ""
            row -= len(batch)
        raise IndexError(row)

    def whole_rows(self) -> Iterator[str]:
        """A text for each row, which is the same if all cells are."""
        import pyarrow.compute as pc

        for batch in self._batches:
            yield from (tidy(row).rstrip(" \0") for row in pc.binary_join(batch, " \0 ").to_pylist())

    def _taken(self, positions: Sequence[int]) -> Iterator[Any]:
        """These cells of each row, a batch at a time. Those that a short row lacks are empty."""
        import pyarrow as pa

        for batch in self._batches:
            offsets = batch.offsets.to_numpy()[:, None]
            places = offsets[:-1] + np.array(positions, int)
            yield batch.values.take(pa.array(places.ravel(), mask=(places >= offsets[1:]).ravel())).fill_null(
                ""
            )

    def column(self, position: int) -> Coded:
        import pyarrow as pa

        coded = pa.chunked_array(self._taken([position])).combine_chunks().dictionary_encode()
        return Coded(coded.dictionary.to_pylist(), coded.indices.to_numpy())

    def numbers(self, positions: Sequence[int], missing: Missing) -> tuple[Array, Array]:
        """Rows x columns of values, and of their spelling as `doubtful` takes it.

        A missing value is NaN, and what is no number is infinite.
        """
        values = np.empty((len(self), len(positions)))
        spellings, start = np.empty(values.shape, np.int8), 0
        for cells in self._taken(positions):
            part = slice(start, start := start + len(cells))
            values.ravel()[part], spellings.ravel()[part] = _parsed(cells, missing)
        absent = np.isin(values, missing.numbers)
        values[absent], spellings[absent] = np.nan, _NO_NUMBER
        return values, spellings


def _batched(rows: Iterable[tuple[int, str]]) -> Iterator[tuple[list[int], list[str]]]:
    numbers, texts, size = [], [], 0
    for number, text in rows:
        numbers.append(number)
        texts.append(text)
        if (size := size + len(text)) > _BATCH:
            yield numbers, texts
            numbers, texts, size = [], [], 0
    yield numbers, texts


# How a number is spelled. It is unclear if it is like 1,234 or 1.234, and that is added to its mark.
_NO_NUMBER, _WHOLE, _POINT, _COMMA, _UNCLEAR = -1, 0, 1, 2, 4


def _parsed(cells: Any, missing: Missing) -> tuple[Array, Array]:
    import pyarrow as pa
    import pyarrow.compute as pc

    def plain(cell: str) -> str:
        text = re.sub(r"(?![0-9])\d", lambda digit: str(int(digit[0])), tidy(cell).replace("−", "-"))
        return text if NUMBER.fullmatch(text) else "nan" if text in missing else "inf"

    unusual = pc.invert(pc.match_substring_regex(cells, f"^{NUMBER.pattern}$"))
    if len(others := cells.filter(unusual).dictionary_encode()):
        respelled = pa.array(map(plain, others.dictionary.to_pylist()), pa.string())
        cells = pc.replace_with_mask(cells, unusual, respelled.take(others.indices))
    from_mark = pc.ascii_ltrim(cells, "+-0123456789")
    point, comma = (np.asarray(pc.starts_with(from_mark, mark)) for mark in ".,")
    unclear = np.asarray(pc.binary_length(from_mark)) == len(".000")
    unclear[unclear] = np.asarray(pc.match_substring_regex(cells.filter(unclear), _THOUSANDS))
    values = (pc.replace_substring(cells, ",", ".") if comma.any() else cells).cast(pa.float64()).to_numpy()
    return values, np.where(
        np.isfinite(values), _POINT * point + _COMMA * comma + _UNCLEAR * unclear, _NO_NUMBER
    )


def doubtful(spellings: Array, separator: str) -> Array:
    """Where there are numbers like 1,234 and 1.234 whose meaning the rest of their column does not settle."""
    unclear_point, unclear_comma = spellings == _UNCLEAR + _POINT, spellings == _UNCLEAR + _COMMA
    whole, point, comma = ((spellings == kind).any(axis=0) for kind in (_WHOLE, _POINT, _COMMA))
    any_point, any_comma = point | unclear_point.any(axis=0), comma | unclear_comma.any(axis=0)
    # Either reading gives the same ranks, or nothing hints at decimal commas.
    harmless = (any_point != any_comma) & (~(whole | point | comma) | (any_point & (separator != ";")))
    return ~harmless & (unclear_point & ~(point & ~comma) | unclear_comma & ~(comma & ~point))
