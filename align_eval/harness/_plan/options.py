"""What a run is asked to do, checked and in one form, whether it came from flags, a config file or Python."""

import glob
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import AfterValidator, BeforeValidator, Field, FiniteFloat, PlainValidator, ValidationInfo

from align_eval._options import (
    Boolean,
    Integer,
    OptionsModel,
    Text,
    as_list,
    one_of,
    read_yaml,
    require_known,
)
from align_eval._results.record import checkpoint_name
from align_eval.core import DEFAULT_PROTOCOL, Layer, Options, Protocol, UsageError

LayerName: TypeAlias = Layer | Literal["last"]
"""A layer as the user names it. A negative number counts from the last."""
AskedLayers: TypeAlias = Literal["all", "grid"] | Sequence[LayerName] | None

_DEVICES = ("cpu", "cuda", "mps", "xpu")


@dataclass(frozen=True)
class Entry:
    """A model or task as it was named, with its display name and its own options."""

    spec: str
    name: str
    options: Options = field(default_factory=dict)
    live: tuple[Any, ...] = ()
    """A model that is already in memory, and its tokenizer unless it holds its own."""
    run: str = ""
    step: int | None = None
    """For a checkpoint, the name of its training run and its step."""

    def at_step(self, step: int | None) -> "Entry":
        """The checkpoint of this run at a step. Each step is a model of its own, with its own name."""
        if step is None:
            return self
        return replace(self, name=checkpoint_name(self.name, step), run=self.name, step=step)


def live_entry(item: Options) -> Entry:
    """A model in memory, from a mapping with its `model`, and perhaps its `tokenizer` and `name`."""
    spec = f"live:{type(item['model']).__name__}"
    live = tuple(item[key] for key in ("model", "tokenizer") if key in item)
    return Entry(spec, _name(item, spec), live=live)


def _models(value: Any) -> list[Entry]:
    # A tuple of two objects is one live model, with its tokenizer.
    is_list = isinstance(value, list) or (
        isinstance(value, tuple) and all(isinstance(item, str | Mapping | tuple) for item in value)
    )
    return [_model(item) for item in (value if is_list else [value])]


def _model(item: Any) -> Entry:
    if isinstance(item, tuple) and len(item) == 2:
        item = {"model": item[0], "tokenizer": item[1]}
    elif not isinstance(item, str | Mapping):
        item = {"model": item}
    if isinstance(item, Mapping) and "step" in item:
        if not re.fullmatch("[0-9]{1,15}", str(item["step"])):
            raise UsageError(f"A step is a whole number from 0 up, not '{item['step']}'.")
        return _model({key: item[key] for key in item if key != "step"}).at_step(int(item["step"]))
    if isinstance(item, str) or isinstance(item.get("model", ""), str):
        return _entry(item)
    require_known("key", item, ("model", "tokenizer", "name", "step"))
    return live_entry(item)


def _tasks(value: Any) -> list[Entry]:
    if not (items := as_list(value)):
        raise UsageError("The list of tasks is empty.")
    return [_entry(item) for item in items]


def _entry(item: Any) -> Entry:
    if isinstance(item, str):
        return Entry(item, item)
    if not isinstance(item, Mapping):
        raise UsageError(f"Expected a name, or a mapping with a spec, not a {type(item).__name__}.")
    require_known("key", item, ("spec", "name", "options"))
    if not isinstance(spec := item.get("spec"), str):
        raise UsageError(f"The entry {dict(item)} needs a spec.")
    if not isinstance(options := item.get("options") or {}, Mapping):
        raise UsageError("options must map option names to values.")
    return Entry(spec, _name(item, spec), dict(options))


def _name(item: Options, spec: str) -> str:
    name = item.get("name", spec)
    if "name" in item and (name is None or not str(name).strip()):
        owner = item.get("spec", "a live model")
        raise UsageError(f"The name of {owner} is empty. Give one, or leave the key out.")
    return str(name)


def _metrics(value: Any) -> list[str]:
    return list(dict.fromkeys(map(str, as_list(value))))


def _layers(value: Any) -> Any:
    return value if isinstance(value, str) and value in ("all", "grid") else [*map(_layer, as_list(value))]


def _layer(item: Any) -> LayerName:
    if item in ("static", "last"):
        return item
    try:
        return int(str(item))
    except ValueError:
        hint = UsageError.unknown("layer", str(item), ("all", "grid", "static", "last"))
        raise UsageError(f"{hint} Layers are all, grid, static, last, or numbers such as 0,6,12.") from None


def _device(value: Any) -> Any:
    if not re.fullmatch(rf"auto|({'|'.join(_DEVICES)})(:\d+)?", str(value)):
        raise UsageError.unknown("device", str(value), ("auto", *_DEVICES))
    return str(value)


def _at_least(least: int) -> AfterValidator:
    def checked(number: int, info: ValidationInfo) -> int:
        if not least <= number < 2**32:
            raise UsageError(f"{info.field_name} must be at least {least} and below 2^32, not {number}.")
        return number

    return AfterValidator(checked)


class RunOptions(OptionsModel):
    """The options of `align-eval run` and of `evaluate`."""

    models: Annotated[Sequence[Entry], PlainValidator(_models)] = ()
    tasks: Annotated[Sequence[Entry], PlainValidator(_tasks)] = ()
    reference: Annotated[Sequence[Entry], PlainValidator(_models)] = ()
    metrics: Annotated[Sequence[str], PlainValidator(_metrics)] = ()
    layers: Annotated[AskedLayers, PlainValidator(_layers)] = None
    protocol: Annotated[Protocol, one_of("protocol", *Protocol)] = DEFAULT_PROTOCOL
    resamples: Annotated[Integer, _at_least(0)] | None = None
    model_args: dict[Any, Any] = Field(default_factory=dict)
    task_args: dict[Any, Any] = Field(default_factory=dict)
    limit: Annotated[Integer, _at_least(1)] | None = None
    seed: Annotated[Integer, _at_least(0)] = 0
    device: Annotated[str, BeforeValidator(_device)] = "auto"
    dtype: Annotated[str, one_of("dtype", "auto", "float32", "bfloat16", "float16")] = "auto"
    batch_size: Annotated[Integer, _at_least(1)] | None = None
    truncate: Boolean = False
    max_memory: FiniteFloat | None = None
    executor: Annotated[str, one_of("executor", "local", "ray")] = "local"
    log_samples: Boolean = False
    output_path: Annotated[Text, AfterValidator(os.path.expanduser)] | None = None


def run_options(given: Options, defaults: Options) -> RunOptions:
    """What is given overrides the config file that it names, which overrides `defaults`."""
    options = {name: value for name, value in given.items() if value is not None}
    if path := options.pop("config", None):
        options = _over_config(options, read_yaml(path, "models and tasks"))
    run = RunOptions.parse({**defaults, **options})
    if not run.models:
        raise UsageError("Name a model, as in --model hf:gpt2.")
    return run


def _over_config(given: dict[str, Any], config: dict[str, Any]) -> dict[str, Any]:
    for key in ("models", "reference"):
        if isinstance(config.get(key), list):
            config[key] = [entry for item in config[key] for entry in _expand_glob(item)]
    merged = config | given
    for args, entries in (("model_args", "models"), ("task_args", "tasks")):
        if args in given and entries not in given and isinstance(config.get(entries), list):
            merged[entries] = [_without_options(entry, given[args]) for entry in config[entries]]
        if args in given and isinstance(config.get(args), dict):
            merged[args] = config[args] | given[args]
    return merged


def _without_options(entry: Any, given: Options) -> Any:
    """A config file's model or task, without those options of its own that are also given outside the file."""
    if not (isinstance(entry, dict) and isinstance(own := entry.get("options"), dict)):
        return entry
    return entry | {"options": {name: value for name, value in own.items() if name not in given}}


def _expand_glob(item: Any) -> list[Any]:
    """The models that one item of a config file stands for."""
    if not isinstance(item, dict):
        return [item]
    if list(item.values()) == [""]:  # YAML reads an unquoted `random:` as a key with no value
        return [f"{key}:" for key in item]
    if "glob" not in item:
        return [item]
    if "spec" in item:
        raise UsageError(f"The entry {item} has both a spec and a glob.")
    rest = dict(item)
    backend, _, pattern = str(rest.pop("glob")).partition(":")
    if not (paths := sorted(_matching_paths(pattern), key=_numeric_order)):
        raise UsageError(f"Nothing matches the glob '{item['glob']}'. It has the form hf:runs/checkpoint-*.")
    names = [str(rest.get("name", f"{backend}:{path}")).replace("{name}", Path(path).name) for path in paths]
    return [
        rest | {"spec": f"{backend}:{path}", "name": name} for path, name in zip(paths, names, strict=True)
    ]


def _matching_paths(pattern: str) -> list[str]:
    """The home folder stays `~`, since names and specs get published."""
    if pattern.startswith("~/"):
        return [f"~/{path}" for path in glob.glob(pattern[2:], root_dir=Path.home())]  # noqa: PTH207
    return glob.glob(pattern)  # noqa: PTH207  (Path.glob refuses absolute patterns)


def _numeric_order(path: str) -> list[Any]:
    """checkpoint-2 comes before checkpoint-10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]+)", path))]
