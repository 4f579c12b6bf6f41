"""Read a pickled list of SciPy CSR matrices without running anything that the file names."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from chronolens.errors import DataError
from chronolens.io.cells import quoted

ALLOWED = (
    "scipy.sparse.csr.csr_matrix",
    "numpy.ndarray",
    "numpy.dtype",
    "numpy.core.multiarray._reconstruct",
)


class _Record:
    """Stands in for each allowed name, and only keeps what the pickle would have given it."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        if f"{module}.{name}" not in ALLOWED:
            raise pickle.UnpicklingError(f"it names {quoted(f'{module}.{name}')}, which is refused")
        return type("Record", (_Record,), {})  # a class of its own, since a pickle can alter it


def read_matrices(path: Path) -> list[csr_array]:
    try:
        with path.open("rb") as file:
            matrices = list(map(_matrix, _Unpickler(file, encoding="latin1").load()))
        if len({matrix.shape for matrix in matrices}) != 1 or np.ptp(matrices[0].shape):
            raise ValueError("they are not square and of one size")
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise DataError(f"{path} is not a pickled list of sparse matrices: {error}") from None
    return matrices


def _matrix(record: _Record) -> csr_array:
    parts = tuple(_array(record.state[name]) for name in ("data", "indices", "indptr"))
    matrix = csr_array(parts, shape=record.state["_shape"])
    matrix.check_format()
    return matrix


def _array(record: _Record) -> np.ndarray:
    _, _, kind, _, content = record.state
    dtype = np.dtype(kind.arguments[0]).newbyteorder(kind.state[1])
    content = content.encode("latin1") if isinstance(content, str) else content
    return np.frombuffer(content, dtype).astype(dtype.newbyteorder("="))
