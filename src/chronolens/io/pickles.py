"""Read the pickles that public sets come in, without running anything that they name."""

import pickle
import re
from pathlib import Path
from typing import Any

import numpy as np

from chronolens.errors import DataError
from chronolens.io.cells import quoted


def read_edges(path: Path) -> tuple[list[tuple[np.ndarray, np.ndarray]], int]:
    """VGRNN's list of SciPy CSR matrices: the ends of each one's edges, and their size."""
    from scipy.sparse import csr_array

    try:
        with path.open("rb") as file:
            records = _Unpickler(file, encoding="latin1").load()
        (size, width), *others = {record._shape for record in records}
        if others or size != width:
            raise ValueError("they are not square and of one size")
        edges = []
        for record in records:
            parts = (record.data.array, record.indices.array, record.indptr.array)
            matrix = csr_array(parts, shape=(size, size), copy=True)
            matrix.check_format()
            edges.append(matrix.nonzero())
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise DataError(f"{path} is not a pickled list of sparse matrices: {error}") from None
    return edges, size


def read_lists(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """TGB's dict from (source, destination, time) to an array of destinations.

    Returns the [N, 3] keys, the [N] lengths, and all arrays laid end to end.
    """
    try:
        with path.open("rb") as file:
            lists = _Unpickler(file).load()
        keys = np.array([(int(src), int(dst), int(time)) for src, dst, time in lists], np.int64)
        arrays = [negatives.array for negatives in lists.values()]
        lengths = np.array([len(array) for array in arrays])
        if 2 * path.stat().st_size < lengths.sum():  # one array, referred to again and again
            raise ValueError("it lists more negatives than it holds")
        with np.errstate(invalid="raise"):  # TGB's generator stores some ids as floats
            return keys, lengths, np.concatenate(arrays, dtype=np.int64, casting="unsafe")
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise DataError(f"{path} is not one of TGB's files of negatives: {error}") from None


class _Dtype:
    """Only plain numbers: an array of objects would be pointers that the file chooses."""

    def __init__(self, code: str, *flags: bool) -> None:
        if not re.fullmatch(r"[iuf][1248]", code):
            raise pickle.UnpicklingError(f"it holds values of type {quoted(code)}")
        self.dtype = np.dtype(code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array:
    """Keeps the real array out of the pickle's reach, which could otherwise set its state."""

    def __init__(self, array: np.ndarray | None = None) -> None:
        self.array = array

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        """Protocols before the fifth fill an empty array."""
        self.array = _numbers(state[4], state[2])


def _numbers(content: bytes | str, kind: _Dtype) -> np.ndarray:
    if type(kind) is not _Dtype:
        raise pickle.UnpicklingError("an array has no type")
    if isinstance(content, str):  # from Python 2
        content = content.encode("latin1")
    return np.frombuffer(content, kind.dtype)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        """Each stand-in is made anew, since a pickle can alter what it is given."""
        stand_ins = {
            "scipy.sparse.csr.csr_matrix": type("Matrix", (), {}),
            "numpy.dtype": lambda *arguments: _Dtype(*arguments),
            "numpy.ndarray": lambda: None,
            "numpy.core.multiarray._reconstruct": lambda *_: _Array(),
            "numpy.core.multiarray.scalar": lambda kind, content: _numbers(content, kind).item(),
            "numpy.core.numeric._frombuffer": lambda data, kind, *_: _Array(_numbers(data, kind)),
        }
        path = f"{module}.{name}".replace("numpy._core.", "numpy.core.")
        if path not in stand_ins:
            raise pickle.UnpicklingError(f"it names {quoted(path)}, which is refused")
        return stand_ins[path]
