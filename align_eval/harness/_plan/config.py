"""A sweep's config file, read into the options of `evaluate`."""

import glob
import re
from pathlib import Path
from typing import Any

import yaml

from align_eval.core import UsageError


class _Loader(yaml.BaseLoader):
    """Reads every value as text, so that the names `no`, `1.10` and `007` stay what they are."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        keys = [key.value for key, _ in node.value]
        if repeated := [key for key in keys if keys.count(key) > 1]:
            raise yaml.YAMLError(f"the key '{repeated[0]}' stands twice{node.start_mark}")
        return super().construct_mapping(node, deep)


def read_config(path: str | Path) -> dict[str, Any]:
    try:
        with Path(path).open("rb") as file:
            config = yaml.load(file, _Loader)
    except (OSError, yaml.YAMLError) as error:
        raise UsageError(f"Cannot read the config file {path}: {error}") from error
    if not isinstance(config, dict):
        raise UsageError(f"The config file {path} must be YAML or JSON with keys such as models and tasks.")
    options = {key.replace("-", "_"): value for key, value in config.items() if value not in ("", "null")}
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
    paths = sorted(glob.glob(pattern), key=_numeric_order)  # noqa: PTH207  (Path.glob refuses absolute patterns)
    if not paths:
        raise UsageError(f"Nothing matches the glob '{item['glob']}'. It has the form hf:runs/checkpoint-*.")
    names = [str(rest.get("name", f"{backend}:{path}")).replace("{name}", Path(path).name) for path in paths]
    return [
        rest | {"spec": f"{backend}:{path}", "name": name} for path, name in zip(paths, names, strict=True)
    ]


def _numeric_order(path: str) -> list[Any]:
    """checkpoint-2 comes before checkpoint-10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]+)", path))]
