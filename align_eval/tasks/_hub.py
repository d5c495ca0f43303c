"""Records streamed through the `datasets` library."""

from collections.abc import Generator
from typing import Any

from align_eval.core import AlignEvalError


def stream(path: str, **arguments: Any) -> Generator[dict[str, Any], None, None]:
    """The records of `load_dataset(path, ...)` in order, fetched as they are read. Labels are by name."""
    import datasets

    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False  # else even a local file is reported to a server

    # Failures come from HTTP clients, fsspec, pyarrow and `datasets` itself, with no common base class.
    try:
        data = datasets.load_dataset(path, streaming=True, **arguments)
        features = data.features or {}
        labels = {key: kind.names for key, kind in features.items() if isinstance(kind, datasets.ClassLabel)}
        for record in data.decode(False) if features else data:
            yield record | {key: dict(enumerate(names)).get(record[key]) for key, names in labels.items()}
    except Exception as error:
        summary = str(error).strip().partition("\n")[0]
        raise AlignEvalError(f"{type(error).__name__}: {summary}") from error
