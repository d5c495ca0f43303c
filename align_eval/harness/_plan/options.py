"""What a run is asked to do, checked and in one form, whether it came from flags, a config file or Python."""

import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypeAlias

from align_eval.core import DEFAULT_PROTOCOL, Layer, Options, UsageError

Wanted: TypeAlias = Layer | Literal["last"]

CHOICES = {
    "protocol": ("paper", "fair"),
    "dtype": ("auto", "float32", "bfloat16", "float16"),
    "executor": ("local", "ray"),
}
_DEVICES = ("auto", "cpu", "cuda", "mps", "xpu")
_LEAST = {"resamples": 0, "limit": 1, "seed": 0, "batch_size": 1}
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@dataclass(frozen=True)
class Entry:
    """A model or task as it was named, with its display name and its own options."""

    spec: str
    name: str
    options: Options = field(default_factory=dict)
    live: tuple[Any, ...] | None = None
    """A model that is already in memory, and its tokenizer unless it holds its own."""


@dataclass(kw_only=True)
class RunOptions:
    models: Sequence[Entry] = ()
    tasks: Sequence[Entry] = (Entry("starter", "starter"),)
    reference: Sequence[Entry] = ()
    metrics: Sequence[str] = ()
    layers: str | Sequence[Wanted] | None = None
    protocol: str = DEFAULT_PROTOCOL
    resamples: int | None = None
    model_args: Options = field(default_factory=dict)
    task_args: Options = field(default_factory=dict)
    limit: int | None = None
    seed: int = 0
    device: str = "auto"
    dtype: str = "auto"
    batch_size: int | None = None
    truncate: bool = False
    max_memory: float | None = None
    executor: str = "local"
    log_samples: bool = False
    output_path: str | None = None

    @classmethod
    def parse(cls, given: Options) -> "RunOptions":
        """From values as people write them. `None` leaves an option at its default."""
        known = [option.name for option in fields(cls)]
        for name in given:
            if name not in known:
                raise UsageError.unknown("option", name, known)
        options = cls(**{name: _parse(name, value) for name, value in given.items() if value is not None})
        if not options.models:
            raise UsageError("Name a model, as in --model hf:gpt2.")
        if not options.tasks:
            raise UsageError("The list of tasks is empty.")
        return options


def _parse(name: str, value: Any) -> Any:
    if name in ("models", "reference"):
        return [_entry(item) for item in (value if _is_list(value) else [value])]
    if name == "tasks":
        return [_entry(item) for item in _split(value)]
    if name == "metrics":
        return list(dict.fromkeys(map(str, _split(value))))
    if name == "layers":
        return value if isinstance(value, str) and value in ("all", "grid") else [*map(_layer, _split(value))]
    if name in ("model_args", "task_args"):
        return _mapping(name, value)
    if name in CHOICES and value not in CHOICES[name]:
        raise UsageError.unknown(name, str(value), CHOICES[name])
    if name in _LEAST:
        if (number := coerce(name, value, 0)) < _LEAST[name] or number >= 2**32:
            raise UsageError(f"{name} must be at least {_LEAST[name]} and below 2^32, not {number}.")
        return number
    if name == "device" and not re.fullmatch(rf"auto|({'|'.join(_DEVICES[1:])})(:\d+)?", str(value)):
        raise UsageError.unknown(name, str(value), _DEVICES)
    if name == "output_path":
        return os.path.expanduser(coerce(name, value, ""))  # noqa: PTH111
    if name == "max_memory":
        return coerce(name, value, 0.0)
    return coerce(name, value, False if name in ("truncate", "log_samples") else "")


def _is_list(value: Any) -> bool:
    """A tuple of two objects is one live model, with its tokenizer."""
    if isinstance(value, tuple):
        return all(isinstance(item, str | Mapping | tuple) for item in value)
    return isinstance(value, list)


def _split(value: Any) -> list[Any]:
    """A list, or a text of comma-separated names. A file's path may hold commas itself."""
    if not isinstance(value, str):
        return list(value) if isinstance(value, Iterable) and not isinstance(value, Mapping) else [value]
    parts, items = value.split(","), []
    while parts:
        ends = range(len(parts), 1, -1) if ":" in parts[0] else ()
        end = next((n for n in ends if os.path.lexists(",".join(parts[:n]).partition(":")[2])), 1)
        items.append(",".join(parts[:end]).strip())
        del parts[:end]
    return [item for item in items if item]


def _mapping(name: str, value: Any) -> Options:
    if not isinstance(value, Mapping):
        raise UsageError(f"{name} must map option names to values.")
    return dict(value)


def _entry(item: Any) -> Entry:
    if isinstance(item, str):
        return Entry(item, item)
    if isinstance(item, tuple) and len(item) == 2:
        item = {"model": item[0], "tokenizer": item[1]}
    if hasattr(item, "encode") and hasattr(item, "parameters"):  # a SentenceTransformer, known without torch
        item = {"model": item}
    if not isinstance(item, Mapping):
        raise UsageError(
            f"Expected a spec such as 'hf:gpt2', or (model, tokenizer), not a {type(item).__name__}."
        )
    live = not isinstance(item.get("model", ""), str)
    known = ("model", "tokenizer", "name") if live else ("spec", "name", "options")
    for key in item:
        if key not in known:
            raise UsageError.unknown("key", str(key), known)
    if "name" in item and (item["name"] is None or not str(item["name"]).strip()):
        raise UsageError(
            f"The name of {item.get('spec', 'a live model')} is empty. Give one, or leave the key out."
        )
    if live:
        spec = f"live:{type(item['model']).__name__}"
        return Entry(
            spec, str(item.get("name", spec)), live=tuple(item[key] for key in known[:2] if key in item)
        )
    if not isinstance(spec := item.get("spec", 0), str):
        raise UsageError(f"The entry {dict(item)} needs a spec.")
    return Entry(spec, str(item.get("name", spec)), _mapping("options", item.get("options") or {}))


def _layer(item: Any) -> Wanted:
    if item in ("static", "last"):
        return item
    try:
        return int(str(item))
    except ValueError:
        hint = UsageError.unknown("layer", str(item), ("all", "grid", "static", "last"))
        raise UsageError(f"{hint} Layers are all, grid, static, last, or numbers such as 0,6,12.") from None


def coerce(name: str, value: Any, like: Any) -> Any:
    """`value`, which may have been typed as text, in the type of the default `like`."""
    try:
        if isinstance(like, bool):
            return _BOOLEANS[str(value).lower()]
        if isinstance(like, int):
            return int(str(value))
        if isinstance(like, float):
            if not math.isfinite(number := float(value)):
                raise ValueError
            return number
        if isinstance(like, str) and not isinstance(value, str | os.PathLike):
            raise TypeError
    except (KeyError, TypeError, ValueError):
        wanted = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}[type(like)]
        raise UsageError(f"The option {name} takes {wanted}, not '{value}'.") from None
    if isinstance(like, tuple):
        return tuple(dict.fromkeys(coerce(name, item, like[0] if like else "") for item in _split(value)))
    return str(value) if isinstance(like, str) else value


def settle(declared: Options, shared: Options, own: Options, owner: str) -> dict[str, Any]:
    """The options that were set for one model or task: the shared ones that it knows, then its own."""
    for name in own:
        if name not in declared:
            raise UsageError.unknown(f"option of {owner}", name, declared)
    given = {name: value for name, value in shared.items() if name in declared} | dict(own)
    return {name: coerce(name, value, declared[name]) for name, value in given.items()}


def require_known(kind: str, shared: Options, declared: Sequence[Options]) -> None:
    """A shared option must mean something to at least one model or task of the run."""
    known = {name for options in declared for name in options}
    for name in shared:
        if name not in known:
            raise UsageError.unknown(kind, name, known)
