"""Keep data that was given in memory as a file, so that its run opens later by itself."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from chronolens.data.readers.columns import usual_columns
from chronolens.errors import DataError
from chronolens.io.typed_tables import FrameTable


def is_in_memory(data: object) -> bool:
    return isinstance(data, pd.DataFrame) or _is_temporal_data(data)


def save_input(
    data: Any, folder: str | os.PathLike[str], name: str = "events"
) -> tuple[Path, dict[str, Any]]:
    """Write a DataFrame or PyG's TemporalData as `name`.parquet, which reads back as it would.

    Returns the path, and the `data.*` options that the data implies.
    """
    if not is_in_memory(data):
        raise DataError(f"Expected a DataFrame or a TemporalData, not {type(data).__name__}")
    frame, options = (data, {}) if isinstance(data, pd.DataFrame) else _from_temporal_data(data)
    is_dated = isinstance(frame.index, pd.DatetimeIndex) and frame.index.name is None
    if is_dated and not usual_columns(FrameTable(frame), "time"):
        frame = frame.rename_axis("time")
    path = Path(folder) / f"{name}.parquet"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        FrameTable(frame).save(path)
    except (OSError, pa.ArrowException) as error:
        raise DataError(f"Cannot write {path}: {error}") from None
    return path, options


def _is_temporal_data(data: object) -> bool:
    return all(getattr(data, field, None) is not None for field in ("src", "dst", "t"))


def _from_temporal_data(data: Any) -> tuple[pd.DataFrame, dict[str, Any]]:
    columns = {"src": _array(data.src), "dst": _array(data.dst), "time": _array(data.t)}
    messages = None if getattr(data, "msg", None) is None else _array(data.msg)
    shapes = [array.shape for array in columns.values()]
    shapes += [] if messages is None else [messages.shape[:1]]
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
