"""The versions of the run folder, and how an older one is brought up to date as it is read.

The files themselves are never rewritten.
"""

import inspect
import json
import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from chronolens.data.schema import Schema

FORMAT = 3
MOVED_MODULES = {
    "chronolens.explain.attention": "chronolens.explain.events.built_in",
    "chronolens.explain.events.attention": "chronolens.explain.events.built_in",
    "chronolens.explain.attribution": "chronolens.explain.inputs.attribution",
    "chronolens.explain.controls": "chronolens.explain.events.controls",
    "chronolens.explain.lrp": "chronolens.explain.inputs.lrp",
    "chronolens.explain.own": "chronolens.explain.events.built_in",
    "chronolens.explain.pbone": "chronolens.explain.events.pbone",
    "chronolens.explain.pgexplainer": "chronolens.explain.events.pgexplainer",
    "chronolens.explain.tgnnexplainer": "chronolens.explain.events.tgnnexplainer",
    "chronolens.tasks.confounders": "chronolens.tasks.links.confounders",
    "chronolens.tasks.link_prediction": "chronolens.tasks.links.module",
    "chronolens.tasks.node_regression": "chronolens.tasks.signals.module",
    "chronolens.inference.links": "chronolens.answers.links",
    "chronolens.inference.signals": "chronolens.answers.signals",
}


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
_AS_WRITTEN = {"as_written": True, "ids": None}
_SIG_OF_FORMAT_2 = {"exclude_self": False, "key_events": 0, "event_width": None, "limit_age": False}
#: The options that format 2 lacks, with the values that mean what it did, for every run.
_ADDED_IN_3: dict[str, Any] = {
    "protocol": {"both_directions": False},
    "explain": {"fidelity": True, "picture": False},
    "report": {"src_noun": None, "dst_noun": None},
}
#: The same for one class, by its present name. They also fill the checkpoints of users' own
#: Trainers, which recorded only the arguments that were given.
_ADDED_BY_CLASS_IN_3: dict[str, dict[str, Any]] = {
    "GCNGRU": {"context": False},
    "SignalData": {"window": 4, "zero_floor": False, "fill": "last", "unit": None},
    # The readers judged nothing for themselves, and joined no spellings unless told to.
    "EventFile": _AS_WRITTEN,
    "JodieFile": _AS_WRITTEN,
    "DyglibFile": _AS_WRITTEN,
    "TgbFile": _AS_WRITTEN,
    "SignalFile": _AS_WRITTEN,
    "NamedEvents": {"as_written": True},
    "SIG": _SIG_OF_FORMAT_2,
    "RankingSIG": _SIG_OF_FORMAT_2 | {"basic": True},
    "Tally": {"basic": True, "events_per_epoch": 16_000},
    "StopWhenFlat": {"max_checks": None},
}
_BUILT_IN = "chronolens.explain.events.built_in"


def upgraded(config: dict[str, Any], saved_format: int, folder: Path) -> dict[str, Any]:
    """One shape for `load`, `evaluate`, `resume` and `compare`, whichever version saved it."""
    config = _with_present_paths(config)
    if saved_format < 2:
        config = _from_format_1(config)
    if saved_format < 3:
        config = _relocated(_from_format_2(config), folder)
    return config


def upgraded_options(kind: type, record: dict[str, Any]) -> dict[str, Any]:
    """The keywords that build the model of a checkpoint. It records only the arguments that were
    given, so the others get the defaults that they had when it was saved."""
    if record.get("format", 2) >= 3:
        return dict(record["options"])
    defaults: dict[str, Any] = {}
    for base in reversed(kind.__mro__):
        if base.__module__.startswith("chronolens."):
            defaults |= _ADDED_BY_CLASS_IN_3.get(base.__name__, {})
    parameters = inspect.signature(kind.__init__).parameters  # type: ignore[misc]
    if not any(it.kind is it.VAR_KEYWORD for it in parameters.values()):
        defaults = {name: value for name, value in defaults.items() if name in parameters}
    for name in list(parameters)[2 : 2 + len(record["args"])]:  # after self and the spec
        defaults.pop(name, None)
    return defaults | dict(record["options"])


def saved_schema(folder: Path) -> "Schema":
    """Before format 3 there were no types, the readers judged nothing for themselves, and the one
    node table held nothing but numbers."""
    # They are slow to import, and the command line needs this module first.
    from chronolens.data.nodes import NodeMap, NodeTable
    from chronolens.data.schema import Schema
    from chronolens.data.stored import load_columns, sound

    schema = Schema.load(folder, lacking={"options": {}, "types": [], "node_tables": []})
    schema = replace(schema, options=_AS_WRITTEN | schema.options)
    names = json.loads((folder / "schema.json").read_bytes()).get("node_feature_names")
    if not names:
        return schema
    with sound(f"The schema in {folder}"):
        saved = load_columns(folder / "node_features.parquet")
        nodes = NodeMap.of_columns(saved, schema.nodes.spelling)
        return replace(schema, node_tables=(NodeTable.of_numbers(nodes, saved["values"], names),))


def _relocated(config: dict[str, Any], folder: Path) -> dict[str, Any]:
    """These folders hold no copy of their data. A file that is gone is looked for in the folder
    and those above it, under ever shorter ends of its old path. The data's hash then checks it."""
    exists = os.path.exists  # unlike Path's, it does not raise on a folder that cannot be entered
    data = dict(config["data"])
    for key in ("path", "node_features", "graph"):
        if isinstance(data.get(key), str) and not exists(data[key]):
            parts = Path(data[key]).parts
            ends = [Path(*parts[start:]) for start in range(1, len(parts))]
            places = (base / end for base in (folder, *folder.parents) for end in ends)
            data[key] = str(next(filter(exists, places), data[key]))
    return config | {"data": data}


def _from_format_2(config: dict[str, Any]) -> dict[str, Any]:
    config = _filled(_filled_by_class(config), _ADDED_IN_3)
    if "num_confounders" in config.get("model", {}):  # also a user's subclass of SIG
        config["model"] = _filled(config["model"], _SIG_OF_FORMAT_2)
    options = config.get("model", {}).keys()  # they also tell a subclass of Tally or RankingSIG
    if "events_per_epoch" in options and options & {"breadth", "shortlist"}:
        config["model"] = _filled(config["model"], {"basic": True})
    for name, default in (("pictures", 8), ("report", True)):  # nobody chose to send these
        if config.get("logger", {}).get(name) == default:
            config["logger"][name] = None
    config["protocol"].pop("mrr_queries", None)
    return config


def _filled_by_class(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    node = {key: _filled_by_class(value) for key, value in node.items()}
    module, _, name = str(node.get("_target_")).rpartition(".")
    if module.startswith("chronolens."):
        return _filled(node, _ADDED_BY_CLASS_IN_3.get(name, {}))
    return node


def _from_format_1(config: dict[str, Any]) -> dict[str, Any]:
    config = _filled(config, _ADDED)
    if config["logger"].get("kind") == "csv":
        csv = {"_target_": "lightning.pytorch.loggers.CSVLogger", "name": "csv", "version": ""}
        config["logger"]["csv"] = csv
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
    if isinstance(node.get("_target_"), str):
        node["_target_"] = present_path(node["_target_"])
    return node


def present_path(target: str) -> str:
    module, _, name = target.rpartition(".")
    return f"{MOVED_MODULES[module]}.{name}" if module in MOVED_MODULES else target
