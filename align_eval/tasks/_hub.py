"""Records streamed through the `datasets` library."""

from collections.abc import Generator
from pathlib import Path
from typing import Any

from align_eval.core import AlignEvalError


def stream(path: str, **arguments: Any) -> Generator[dict[str, Any], None, None]:
    """The records of `load_dataset(path, ...)` in order, fetched as they are read. Labels are by name."""
    import datasets
    import huggingface_hub

    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False  # else even a local file is reported to a server

    # Failures come from HTTP clients, fsspec, pyarrow and `datasets` itself, with no common base class.
    try:
        if "/" in path and not Path(path).is_dir():
            # With no network this fails at once, where `load_dataset` would retry for half a minute.
            huggingface_hub.dataset_info(path, revision=arguments.get("revision"), timeout=10)
        data = datasets.load_dataset(path, streaming=True, **arguments)
        features = data.features or {}
        labels = {key: kind.names for key, kind in features.items() if isinstance(kind, datasets.ClassLabel)}
        for record in data.decode(False) if features else data:
            yield record | {key: dict(enumerate(names)).get(record[key]) for key, names in labels.items()}
    except Exception as error:
        summary = str(error).strip().partition("\n")[0]
        raise AlignEvalError(f"{type(error).__name__}: {summary}") from error
