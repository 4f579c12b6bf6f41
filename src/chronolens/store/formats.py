"""The versions of the run folder, and how an older one's configuration is brought up to date.

The files themselves are never rewritten.
"""

from typing import Any

from chronolens.released import MOVED_MODULES

FORMAT = 2


def _nulls(names: str, prefix: str = "") -> dict[str, Any]:
    return {f"{prefix}{name}": None for name in names.split()}


_LAYOUT = "separator encoding header decimal exclude sheet"
_TABLE = _nulls(f"{_LAYOUT} date_format timezone ids") | {"skip_bad_rows": False, "max_row_mb": 8}
_EVENTS = _TABLE | _nulls("id_separator skip_ids")
_NODES = _nulls(f"{_LAYOUT} id", "node_")
_GRAPH = _nulls(f"{_LAYOUT} src dst time date_format", "graph_")
_CLOCK_AND_EDGES = _nulls("start step_length distances") | {"directed": False, "min_weight": 0}
#: The options that format 1 lacks, with the values that mean what it did, for every run.
_ADDED: dict[str, Any] = {
    "optimizer": {"_target_": "torch.optim.Adam"},
    "scheduler": {},
    "explain": {"removal": "mask", "search_share": 0.0},
    "report": {"answers": "auto", "seconds": None, "nodes": 2000, "horizon": None}
    | {"verb": "linked to", "upload_answers": False},
    "trainer": _nulls("strategy fast_dev_run overfit_batches limit_val_batches limit_test_batches")
    | _nulls("profiler timeout_min"),
    "callbacks": {"early_stopping": {"monitor": None, "mode": None}},
    "protocol": {
        "new_nodes_apart": False,
        "stored_rivals": False,
        "rank_queries": "auto",
        "val_rank_queries": "auto",
        "sample_above": None,
    },
}
#: The same for the options of one class. A reader's go beside it, under `data`.
_ADDED_BY_CLASS: dict[str, dict[str, Any]] = {
    "SIG": {"exclude_self": False},
    "GCNGRU": {"context": False},
    "SignalData": {"steps": None, "season": "auto", "zero_floor": False},
    "NamedSignal": _nulls("start step_length"),
    "EventFile": _EVENTS | _NODES,
    "JodieFile": _EVENTS | _NODES,
    "DyglibFile": _EVENTS,
    "NamedEvents": _NODES,
    "SignalFile": _TABLE | _GRAPH | _CLOCK_AND_EDGES,
}
_BUILT_IN = "chronolens.explain.events.built_in"


def upgraded(config: dict[str, Any], saved_format: int) -> dict[str, Any]:
    """One shape for `load`, `evaluate`, `resume` and `compare`, whichever version saved it."""
    config = _with_present_paths(config)
    return _from_format_1(config) if saved_format < 2 else config


def _from_format_1(config: dict[str, Any]) -> dict[str, Any]:
    config = _filled(config, _ADDED)
    config["callbacks"]["early_stopping"] |= _ADDED["callbacks"]["early_stopping"]  # were ignored
    for section in ("model", "data"):
        for node in (config[section], config[section].get("reader", {})):
            module, _, name = node.get("_target_", "").rpartition(".")
            if module.startswith("chronolens."):
                config[section] = _filled(config[section], _ADDED_BY_CLASS.get(name, {}))
    model = config["model"]
    if model.get("_target_") == "chronolens.models.sig.SIG" and not model.get("pair_evidence"):
        for node in config["explainer"].values():  # its own explanation was the paper's attention
            if node.get("_target_") == f"{_BUILT_IN}.OwnExplanation":
                node["_target_"] = f"{_BUILT_IN}.PaperExplanation"
    return config


def _filled(node: dict[str, Any], added: dict[str, Any]) -> dict[str, Any]:
    return node | {
        name: _filled(node.get(name, {}), value) if isinstance(value, dict) else value
        for name, value in added.items()
        if name not in node or isinstance(value, dict)
    }


def _with_present_paths(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    node = {key: _with_present_paths(value) for key, value in node.items()}
    module, _, name = str(node.get("_target_")).rpartition(".")
    if module in MOVED_MODULES:
        node["_target_"] = f"{MOVED_MODULES[module]}.{name}"
    return node
