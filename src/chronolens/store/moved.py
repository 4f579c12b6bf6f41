"""Finding a run's data files after they were moved along with it."""

import os
from pathlib import Path
from typing import Any

DATA_FILES = ("path", "node_features", "graph")
_exists = os.path.exists  # unlike Path's, it does not raise on a folder that cannot be entered


def relocated(config: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A file that is gone is looked for in the run folder and the folders above it, under ever
    shorter ends of its old path. The caller must check what is found against the data's hash."""
    data = dict(config["data"])
    for key in DATA_FILES:
        if isinstance(data.get(key), str) and not _exists(old := Path(data[key])):
            ends = [Path(*old.parts[start:]) for start in range(1, len(old.parts))]
            places = (base / end for base in (folder, *folder.parents) for end in ends)
            data[key] = str(next(filter(_exists, places), old))
    return config | {"data": data}
