"""Data that is given in memory, as a table that a reader takes."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from chronolens.data.readers.columns import usual_columns
from chronolens.errors import DataError
from chronolens.io.sources import is_table, read_table
from chronolens.io.typed_tables import as_frame


def is_in_memory(data: object) -> bool:
    return is_table(data) or _is_temporal_data(data)


def as_table(data: Any) -> tuple[Any, dict[str, Any]]:
    """A DataFrame or PyG's TemporalData as a table, and the `data.*` options that it implies."""
    if _is_temporal_data(data):
        return _from_temporal_data(data)
    data = as_frame(data)
    is_dated = isinstance(data.index, pd.DatetimeIndex) and data.index.name is None
    if is_dated and not usual_columns(read_table(data), "time"):
        return data.rename_axis("time"), {}
    return data, {}


def _is_temporal_data(data: object) -> bool:
    return all(getattr(data, field, None) is not None for field in ("src", "dst", "t"))


def _from_temporal_data(data: Any) -> tuple[pd.DataFrame, dict[str, Any]]:
    columns = {"src": _array(data.src), "dst": _array(data.dst), "time": _array(data.t)}
    messages = None if getattr(data, "msg", None) is None else _array(data.msg)
    shapes = [array.shape for array in columns.values()]
    if messages is not None:
        shapes.append(messages.shape[:1])
    if len(set(shapes)) > 1 or len(shapes[0]) != 1:
        raise DataError(f"src, dst, t and msg must each have one entry for each event: {shapes}")
    frame = pd.DataFrame(columns)
    if messages is None or not messages.size:
        return frame, {}
    values = messages.astype(np.float32, copy=False).ravel()
    lists = pa.FixedSizeListArray.from_arrays(values, len(values) // len(frame))
    return frame.assign(msg=pd.arrays.ArrowExtensionArray(lists)), {"features": ["msg"]}


def _array(values: Any) -> np.ndarray:
    return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)
