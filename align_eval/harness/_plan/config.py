"""A sweep's config file, read into the options of `evaluate`."""

import glob
import re
from pathlib import Path
from typing import Any

import yaml

from align_eval.core import UsageError

_UNSET = ("", "null", "~")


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
    """The keys that are set, spelled as in Python. `example` names some, for an error message."""
    try:
        with Path(path).expanduser().open("rb") as file:
            config = yaml.load(file, _Loader)
    except (OSError, yaml.YAMLError) as error:
        raise UsageError(f"Cannot read the config file {path}: {error}") from error
    if not isinstance(config, dict):
        raise UsageError(f"The config file {path} must be YAML or JSON with keys such as {example}.")
    return {key.replace("-", "_"): value for key, value in config.items() if value not in _UNSET}


def read_config(path: str | Path) -> dict[str, Any]:
    options = read_yaml(path, "models and tasks")
    for key in ("models", "reference"):
        if isinstance(options.get(key), list):
            options[key] = [entry for item in options[key] for entry in _expand(item)]
    return options


def _expand(item: Any) -> list[Any]:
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
    # Path.glob refuses absolute patterns. The home folder stays `~`, since names and specs get published.
    home = str(Path.home()) if pattern.startswith("~/") else ""
    found = glob.glob(glob.escape(home) + pattern[bool(home) :])  # noqa: PTH207
    paths = sorted((path.replace(home, "~", bool(home)) for path in found), key=_numeric_order)
    if not paths:
        raise UsageError(f"Nothing matches the glob '{item['glob']}'. It has the form hf:runs/checkpoint-*.")
    names = [str(rest.get("name", f"{backend}:{path}")).replace("{name}", Path(path).name) for path in paths]
    return [
        rest | {"spec": f"{backend}:{path}", "name": name} for path, name in zip(paths, names, strict=True)
    ]


def _numeric_order(path: str) -> list[Any]:
    """checkpoint-2 comes before checkpoint-10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]+)", path))]
