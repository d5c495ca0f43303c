"""Figures: scores in, charts out. Nothing here imports pandas or matplotlib."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, TypeAlias, get_args

from align_eval.core._base import UsageError

Frame: TypeAlias = Any
"""A `pandas.DataFrame`."""
_Kind: TypeAlias = Literal["lines", "dots", "bars", "strips", "heat"]
_Scope: TypeAlias = Literal["data", "model", "all"]


@dataclass(frozen=True)
class Chart:
    """A data frame with the columns `x` and `y`, which the board draws as a grid of panels.

    docs/plugins.md lists the kinds and the optional columns. A chart without rows is not drawn.
    """

    name: str
    """The name of its files."""
    title: str
    caption: str
    kind: _Kind
    data: Frame
    _: KW_ONLY
    linear_x: bool = False
    """Whether `x` is a share, such as relative depth, whose axis must never become logarithmic."""
    colours: Mapping[str, str] = field(default_factory=dict)
    """Each model's colour, which the board fills in."""

    def __post_init__(self) -> None:
        if self.kind not in get_args(_Kind):
            raise UsageError.unknown("kind of chart", self.kind, get_args(_Kind))
        if not self.data.empty and not {"x", "y"} <= set(self.data.columns):
            raise UsageError(f"The data of the chart '{self.name}' needs the columns x and y.")


@dataclass(frozen=True)
class Figure:
    """Adds charts to the board. `draw` gets a data frame with a row for each score, and at least one row."""

    name: str
    draw: Callable[[Frame], Iterable[Chart]]
    _: KW_ONLY
    scope: _Scope = "data"
    """Which scores one call gets: those against `data` under one protocol, those against a `model` under one
    set of settings, or `all` of them."""
    own_metrics: Collection[str] = ()
    """Metrics that no other figure should draw. If any are named, `draw` is called once, with only those."""

    def __post_init__(self) -> None:
        if self.scope not in get_args(_Scope):
            raise UsageError.unknown("scope", self.scope, get_args(_Scope))
