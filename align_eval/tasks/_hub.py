"""Records streamed through the `datasets` library."""

from collections.abc import Iterator
from typing import Any

from align_eval.core import AlignEvalError


def stream(path: str, **arguments: Any) -> Iterator[dict[str, Any]]:
    """The records of `load_dataset(path, ...)` in order, with class labels by name, fetched as they are read."""
    import datasets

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
