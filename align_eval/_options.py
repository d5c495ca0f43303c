"""Reads options from flags, YAML or Python, checks them with pydantic, and words each mistake for the user."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, FiniteFloat, TypeAdapter, ValidationError

from align_eval.core import Options, UsageError

# Both are read from their text, so that `True` is not taken for the number 1.
Integer = Annotated[int, BeforeValidator(str)]
Boolean = Annotated[bool, BeforeValidator(str)]
Text = Annotated[str, BeforeValidator(lambda value: str(value) if isinstance(value, os.PathLike) else value)]

_TYPES: dict[type, Any] = {bool: Boolean, int: Integer, float: FiniteFloat, str: Text}
_EXPECTED = {
    "bool": "true or false",
    "int": "a whole number",
    "float": "a number",
    "finite": "a number",
    "string": "text",
}
"""What an option takes, by the first word of pydantic's error type."""


class OptionsModel(BaseModel):
    """A set of options, declared as pydantic fields. A validator may raise a `UsageError` of its own."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)
    noun: ClassVar[str] = "option"
    """What the message about an unknown name calls it."""

    @classmethod
    def parse(cls, given: Options) -> Self:
        """Raises `UsageError` for the first mistake. `None` leaves an option at its default."""
        require_known(cls.noun, given, cls.model_fields)
        with as_usage_error():
            return cls.model_validate({name: value for name, value in given.items() if value is not None})


@contextmanager
def as_usage_error(name: str = "") -> Iterator[None]:
    """Turns a `ValidationError` into a `UsageError`. `name` is the option's, if a bare value is validated."""
    try:
        yield
    except ValidationError as invalid:
        error = invalid.errors()[0]
        if isinstance(own := error.get("ctx", {}).get("error"), UsageError):
            raise own from None
        name = name or ".".join(part for part in error["loc"] if isinstance(part, str))
        if error["type"] == "dict_type":
            raise UsageError(f"{name} must map option names to values.") from None
        if expected := _EXPECTED.get(error["type"].partition("_")[0]):
            raise UsageError(f"The option {name} takes {expected}, not '{error['input']}'.") from None
        raise UsageError(f"The option {name} cannot be '{error['input']}'. {error['msg']}.") from None


def require_known(kind: str, names: Iterable[object], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise UsageError.unknown(kind, str(name), known)


def one_of(kind: str, *choices: str) -> BeforeValidator:
    """The constraint that a value is among `choices`. Any other gets the closest as a suggestion."""

    def checked(value: object) -> object:
        require_known(kind, [value], choices)
        return value

    return BeforeValidator(checked)


def as_list(value: Any) -> list[Any]:
    """A list, a single value, or a text of comma-separated names. A file's path may hold commas itself."""
    if not isinstance(value, str):
        return list(value) if isinstance(value, Iterable) and not isinstance(value, Mapping) else [value]
    parts, items = value.split(","), []
    while parts:
        ends = range(len(parts), 1, -1) if ":" in parts[0] else ()
        end = next((n for n in ends if os.path.lexists(",".join(parts[:n]).partition(":")[2])), 1)
        items.append(",".join(parts[:end]).strip())
        del parts[:end]
    return [item for item in items if item]


def options_for(owner: str, defaults: Options, shared: Options, own: Options) -> dict[str, Any]:
    """The options that were set for one model or task: the shared ones that it knows, and then its own.

    Tasks, backends and metrics declare an option by its default, so each value gets its default's type.
    """
    require_known(f"option of {owner}", own, defaults)
    given = {name: value for name, value in shared.items() if name in defaults} | dict(own)
    return {name: _typed_like(defaults[name], name, value) for name, value in given.items()}


def _typed_like(default: Any, name: str, value: Any) -> Any:
    if isinstance(default, tuple):
        item_default = default[0] if default else ""
        return tuple(dict.fromkeys(_typed_like(item_default, name, item) for item in as_list(value)))
    declared = next((declared for kind, declared in _TYPES.items() if isinstance(default, kind)), Any)
    with as_usage_error(name):
        return TypeAdapter(declared).validate_python(value)


class _Loader(yaml.BaseLoader):
    """Reads every value as text, so that the names `no`, `1.10` and `007` stay what they are."""

    flatten_mapping: Any = yaml.SafeLoader.flatten_mapping  # what `<<` does

    def compose_mapping_node(self, anchor: Any) -> Any:
        node = super().compose_mapping_node(anchor)
        keys = [key.value for key, _ in node.value]
        if repeated := [key for key in keys if keys.count(key) > 1]:
            raise yaml.YAMLError(f"the key '{repeated[0]}' stands twice{node.start_mark}")
        return node

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        self.flatten_mapping(node)
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver("tag:yaml.org,2002:merge", re.compile("^<<$"), ["<"])


def read_yaml(path: str | Path, example: str) -> dict[str, Any]:
    """The keys that a config file sets, spelled as in Python. `example` names some, for an error message."""
    try:
        with Path(path).expanduser().open("rb") as file:
            config = yaml.load(file, _Loader)
    except (OSError, yaml.YAMLError) as error:
        raise UsageError(f"Cannot read the config file {path}: {error}") from error
    if not isinstance(config, dict):
        raise UsageError(f"The config file {path} must be YAML or JSON with keys such as {example}.")
    return {key.replace("-", "_"): value for key, value in config.items() if value not in ("", "null", "~")}
