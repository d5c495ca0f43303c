"""Lays texts out for a pass with no padding: side by side, or as a tree in which they share their openings."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch

from align_eval.model_backends._hf.tokens import Ids

# A processor is fastest while a batch's states stay in its cache; a GPU wants far more work at once.
_CPU_TOKENS, _GPU_TOKENS = 1024, 16384
_TALLEST_TREE, _LARGEST_TREE = 1024, 4096
"""The most tokens of one text, and of all, beside their shared opening. From 8,192 tokens on, some networks
scale a token's attention by its place in the row, and sparse attention drops keys from 2,048 on."""
_TILE = 64
"""How many of a tree's tokens attend at once."""


class Batch:
    """Texts of one length, each in a row of its own."""

    def __init__(self, texts: Sequence[Ids]) -> None:
        self.texts = texts
        self.ids: Sequence[Ids] = texts
        """The rows of tokens that the network gets."""

    @property
    def tokens(self) -> int:
        return len(self.ids) * len(self.ids[0])

    def place(self, text: int, position: int) -> tuple[int, int]:
        """The row and the column that hold a token of one of the texts."""
        return text, position

    def inputs(self, device: Any) -> dict[str, Any]:
        ids = torch.tensor(self.ids, device=device)
        return {"input_ids": ids, "attention_mask": torch.ones_like(ids)}

    def attention(self, device: Any) -> AbstractContextManager[Any]:
        """The context in which the network must run."""
        return nullcontext()


class PrefixTree(Batch):
    """Sorted texts of any lengths in one row, where each adds only the tokens after its shared opening.

    Each token is given its position in its own text, and attends to the tokens before it in that text. In a
    causal network whose tokens meet nowhere but in attention, it then has the states that it has in a plain pass.
    """

    def __init__(self, texts: Sequence[Ids]) -> None:
        self.texts = texts
        row: list[int] = []
        self._positions: list[int] = []
        self._columns: list[list[int]] = []
        """For each text, the columns of its tokens."""
        ends: dict[int, int] = {}
        previous: Ids = ()
        columns: list[int] = []
        for ids in texts:
            shared = _shared_length(previous, ids)
            columns = [*columns[:shared], *range(len(row), len(row) + len(ids) - shared)]
            row += ids[shared:]
            self._positions += range(shared, len(ids))
            self._columns.append(columns)
            ends.update(dict.fromkeys(columns, len(row)))
            previous = ids
        self.ids = [tuple(row)]
        self._ends = list(ends.values())
        """The tokens that see a token lie from its own column up to this one."""

    def place(self, text: int, position: int) -> tuple[int, int]:
        return 0, self._columns[text][position]

    def inputs(self, device: Any) -> dict[str, Any]:
        return super().inputs(device) | {"position_ids": torch.tensor([self._positions], device=device)}

    def attention(self, device: Any) -> AbstractContextManager[Any]:
        return _TreeAttention(
            torch.tensor(self._positions, device=device), torch.tensor(self._ends, device=device)
        )


class _TreeAttention(torch.overrides.TorchFunctionMode):
    """Makes the thread's scaled dot-product attention follow a tree. It changes no model.

    A tile of tokens gets only the keys that one of them sees, so the work does not grow with the square of the row.
    """

    def __init__(self, positions: Any, ends: Any) -> None:
        super().__init__()
        self._positions = positions
        self._tiles = []
        columns = torch.arange(len(ends), device=ends.device)
        for start in range(0, len(ends), _TILE):
            tile = slice(start, start + _TILE)
            keys, queries = columns[(columns < tile.stop) & (ends > start)], columns[tile, None]
            self._tiles.append((tile, keys, (keys <= queries) & (queries < ends[keys])))

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if function is torch.nn.functional.scaled_dot_product_attention:
            function = self._attend
        return function(*args, **(kwargs or {}))

    def _attend(
        self,
        query: Any,
        key: Any,
        value: Any,
        attn_mask: Any = None,
        *,
        is_causal: bool = False,
        **options: Any,
    ) -> Any:
        parts = []
        for tile, keys, seen in self._tiles:
            keys, mask = keys.to(key.device), seen.to(key.device)
            if attn_mask is not None:
                # The network took the row for one text, so its mask holds the window for any two positions.
                positions = self._positions.to(key.device)
                own = attn_mask[..., positions[tile, None], positions[keys]]
                mask = own & mask if own.dtype is torch.bool else own.masked_fill(~mask, -math.inf)
            parts.append(
                torch.nn.functional.scaled_dot_product_attention(
                    query[..., tile, :], key[..., keys, :], value[..., keys, :], mask, **options
                ).transpose(-2, -3)
            )
        return torch.cat(parts, -3).transpose(-2, -3)  # laid out by token, as the network will want it


def _shared_length(one: Ids, other: Ids) -> int:
    differing = (at for at, (mine, theirs) in enumerate(zip(one, other, strict=False)) if mine != theirs)
    return next(differing, min(len(one), len(other)))


@dataclass
class BatchLimit:
    """The most tokens and texts that a batch may hold. The limit shrinks when memory runs out."""

    tokens: float
    texts: float

    @classmethod
    def on(cls, device: Any, batch_size: int | None) -> "BatchLimit":
        if batch_size:
            return cls(math.inf, batch_size)
        return cls(_CPU_TOKENS if device.type == "cpu" else _GPU_TOKENS, math.inf)

    def batches(self, texts: Collection[Ids], *, as_trees: bool) -> Iterator[Batch]:
        """The longest texts come first, so that a lack of memory shows early."""
        tallest = _TALLEST_TREE if as_trees else 0
        yield from self._side_by_side(ids for ids in texts if len(ids) > tallest)
        for group in self._neighbours(ids for ids in texts if len(ids) <= tallest):
            yield PrefixTree(group) if len(group) > 1 else Batch(group)

    def _side_by_side(self, texts: Iterable[Ids]) -> Iterator[Batch]:
        """Split the texts of each length evenly."""
        by_length = defaultdict(list)
        for ids in texts:
            by_length[len(ids)].append(ids)
        for length, group in sorted(by_length.items(), reverse=True):
            most = int(max(1, min(self.texts, self.tokens / length)))
            count = -(-len(group) // most)
            yield from (Batch(group[start::count]) for start in range(count))

    def _neighbours(self, texts: Iterable[Ids]) -> Iterator[list[Ids]]:
        """Split the sorted texts. What a group shares with the one before is computed again, and is not counted."""
        group: list[Ids] = []
        previous: Ids = ()
        tokens = 0
        for ids in sorted(texts):
            added = len(ids) - _shared_length(previous, ids)
            if group and (len(group) == self.texts or tokens + added > min(self.tokens, _LARGEST_TREE)):
                yield group
                group, tokens = [], 0
            group.append(ids)
            tokens, previous = tokens + added, ids
        if group:
            yield group

    def halve(self, batch: Batch) -> None:
        """Allow half the tokens of a batch that did not fit in memory."""
        self.tokens = min(self.tokens, batch.tokens) / 2
