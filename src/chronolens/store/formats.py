"""The versions of the run folder, and how an older one's configuration is brought up to date.

The files themselves are never rewritten.
"""

from copy import deepcopy
from typing import Any

from chronolens.released import MOVED_MODULES

FORMAT = 2

#: Options that format 1 lacks, with the values that mean what it did. Each entry is (a section,
#: the end of the `_target_` or reader that the section must have, the options).
ADDED_IN_2: list[tuple[str, str, dict[str, Any]]] = []


def upgraded(config: dict[str, Any], saved_format: int) -> dict[str, Any]:
    """One shape for `load`, `evaluate`, `resume` and `compare`, whichever version saved it."""
    config = _with_present_paths(config)
    for section, target, options in ADDED_IN_2 if saved_format < 2 else []:
        node = config.setdefault(section, {})
        targets = (node.get("_target_", ""), node.get("reader", {}).get("_target_", ""))
        if any(name.endswith(target) for name in targets):
            config[section] = deepcopy(options) | node
    return config


def _with_present_paths(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    node = {key: _with_present_paths(value) for key, value in node.items()}
    module, _, name = str(node.get("_target_")).rpartition(".")
    if module in MOVED_MODULES:
        node["_target_"] = f"{MOVED_MODULES[module]}.{name}"
    return node
