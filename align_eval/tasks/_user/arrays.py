"""A user's `.npz`: its arrays and labels, and the matrices or trials that it holds."""

import math
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from align_eval.core import Array, Request, UsageError
from align_eval.core._base import normalised
from align_eval.tasks._user.cells import Coded
from align_eval.tasks._user.checks import CheckedRows, Lazy
from align_eval.tasks._user.grid import check_limits
from align_eval.tasks._user.matrix import Pairs, as_pairs, check_items


def read_arrays(path: str, limited: bool = False) -> dict[str, Array]:
    """The file's arrays, by their names in the singular. If it is `limited`, their shapes are checked first."""
    try:
        with np.load(Path(path).expanduser(), allow_pickle=False) as file:
            for part in file.zip.infolist() if limited else ():
                with file.zip.open(part) as start:
                    np.lib.format.read_magic(start)
                    shape = np.lib.format.read_array_header_1_0(start)[0]
                check_limits(path, size=part.file_size, rows=max(shape, default=0), cells=math.prod(shape))
                check_items(shape[-1] if shape and part.filename.lower().startswith("distance") else 0, path)
            if damaged := file.zip.testzip():
                raise ValueError(f"{damaged} is damaged")
            return {name.lower().removesuffix("s"): np.asarray(file[name]) for name in file}
    except (MemoryError, UsageError):
        raise
    except Exception as error:  # of zipfile, zlib and numpy's parser, with no common base class
        advice = "Save it again with np.savez."
        if "pickle" in str(error):
            advice = "Pickles are never loaded: save texts as np.array(texts, dtype=str)."
        raise UsageError(f"Cannot read {path} as an .npz ({error}). {advice}") from error


def labels(arrays: Mapping[str, Array], name: str, count: int, path: str) -> list[str]:
    """The cells of an optional array, as text."""
    cells = _shaped(arrays, name, [(count,)], path, "biufUS").tolist() if name in arrays else []
    return [normalised(x.decode(errors="replace") if isinstance(x, bytes) else str(x)) for x in cells]


def _shaped(
    arrays: Mapping[str, Array], name: str, shapes: list[tuple[int, ...]], path: str, kinds: str = "biuf"
) -> Array:
    """-1 in a shape stands for any length."""
    array = arrays[name]
    if array.dtype.kind not in kinds:
        raise UsageError(f"In {path}, {name}s must be numbers, and not {array.dtype}.")
    if not array.size or not {array.shape, (-1, *array.shape[1:])} & {*shapes}:
        wanted = " or ".join(map(str, shapes)).replace("-1", "any")
        raise UsageError(f"In {path}, {name}s has the shape {array.shape}, and not {wanted}.")
    return array


def _items(request: Request, needed: str) -> tuple[dict[str, Array], list[str], bool]:
    """The arrays, the items, and whether those are named texts."""
    path, arrays = request.path, read_arrays(request.path, limited=True)
    kinds = [name for name in ("text", "word", "item") if name in arrays and arrays[name].dtype.kind in "US"]
    if len(kinds) != 1 or needed not in arrays:
        raise UsageError(f"{path} needs the arrays {needed}s and either texts or words, which holds strings.")
    texts = labels(arrays, kinds[0], arrays[kinds[0]].size, path)
    rows = CheckedRows(request, Lazy(f"{kinds[0]}s[{{}}]".format, np.arange(len(texts))))
    texts, counts = rows.check_texts("the item", Coded(texts, np.arange(len(texts)))).texts, Counter(texts)
    if needed == "distance":
        rows.refuse(np.array([counts[text] > 1 for text in texts]), "the item is repeated", texts.__getitem__)
    rows.finish()
    return arrays, texts, kinds == ["text"]


def npz_matrices(request: Request) -> tuple[Pairs, bool]:
    arrays, texts, named_texts = _items(request, "distance")
    path, count = request.path, len(texts)
    shapes: list[tuple[int, ...]] = [(count, count), (-1, count, count)]
    matrices = _shaped(arrays, "distance", shapes, path).reshape(-1, count, count)
    matrices = matrices.astype(np.result_type(matrices, np.float32), copy=False)
    rows = CheckedRows(request, Lazy("row {}".format, np.arange(count)))
    matrices[np.isin(matrices, np.array(rows.missing.numbers, matrices.dtype))] = np.nan
    pairs = as_pairs(request, texts, rows.origins, matrices)
    if "covariate" in arrays:
        covariates = _shaped(arrays, "covariate", shapes, path).reshape(-1, count, count).astype(float)
        first, second = pairs.items.codes.T
        there, back = covariates[:, first, second].T, covariates[:, second, first].T
        cause = "a covariate differs from its mirror. Fill in both triangles alike"
        pairs.rows.refuse(~np.isclose(there, back, rtol=1e-4, equal_nan=True).all(axis=1), cause)
        pairs = pairs._replace(covariates=there)
    return pairs, named_texts


def npz_trials(request: Request) -> tuple[CheckedRows, Coded, Array | None, bool]:
    """The rows, their items with the odd one last, their participants, and whether the items are named texts."""
    arrays, texts, named_texts = _items(request, "triplet")
    trials = _shaped(arrays, "triplet", [(-1, 3)], request.path)
    rows = CheckedRows(request, Lazy("triplets[{}]".format, np.arange(len(trials))))
    cause = f"an index is not a whole number from 0 to {len(texts) - 1}. If you count from 1, subtract 1"
    rows.refuse(~np.isin(trials, np.arange(len(texts))).all(axis=1), cause, lambda row: str(trials[row]))
    rows.check()
    people = None
    if "participant" in arrays:
        names = _shaped(arrays, "participant", [(len(trials),)], request.path, "biufUS")
        people = np.unique(names, return_inverse=True)[1]
    return rows, Coded(texts, trials.astype(np.int32)), people, named_texts
