"""conf/ and the classes that it names agree."""

import inspect

import pytest
import yaml

from chronolens.data.links import TrainingNegatives
from chronolens.data.protocol import Protocol
from chronolens.explain.settings import StudySettings
from chronolens.store.config import composed
from chronolens.store.parts import CONF, built_in, instantiated, locate
from chronolens.store.report_settings import ReportSettings
from tests.small import MODELS

SETTINGS = {
    "explain": StudySettings,
    "report": ReportSettings,
    "protocol": Protocol,
    "negatives": TrainingNegatives,
}


def differing(kind, options):
    """The options whose value in the YAML is not the constructor's default."""
    parameters = inspect.signature(kind).parameters.values()
    defaults = {it.name: it.default for it in parameters if it.default is not it.empty}
    plain = {name: list(it) if isinstance(it, tuple) else it for name, it in defaults.items()}
    return {
        name: (value, plain[name])
        for name, value in options.items()
        if name in plain and value != plain[name] and not isinstance(value, dict)
    }


def differing_in(*nodes):
    found = {it["_target_"]: differing(locate(it["_target_"], ""), it) for it in nodes if it}
    return {target: options for target, options in found.items() if options}


def test_the_settings_defaults_are_those_of_the_yaml():
    config = composed()
    assert not any(differing(kind, config[section]) for section, kind in SETTINGS.items())


@pytest.mark.parametrize("name", MODELS)
def test_a_models_defaults_are_those_of_its_yaml(name):
    config = composed([f"model={name}"])
    flat = config["callbacks"].get("flat")
    assert not differing_in(config["model"], *config["stages"].values(), flat)


def test_the_explainers_defaults_are_those_of_their_yaml():
    files = [yaml.safe_load(file.read_bytes()) for file in (CONF / "explainer").iterdir()]
    assert not differing_in(*(node for content in files for node in content.values()))


@pytest.mark.parametrize("name", ["events", "snapshots", "signals", "planted", "planted_signal"])
def test_the_datas_defaults_are_those_of_the_yaml(name):
    """Some follow the model. A constructor has those of gcn_gru, which runs on every kind."""
    needed = {"events": ["path"], "snapshots": ["path"], "signals": ["path", "graph"]}
    files = [f"data.{key}=x" for key in needed.get(name, [])]
    data = composed(["model=gcn_gru", f"data={name}", *files])["data"]
    options = {key: value for key, value in data.items() if key not in ("path", "graph")}
    assert not differing_in(options, options | data["reader"])


def test_nested_targets_are_built_by_hydras_rules():
    node = {
        "path": {"_target_": "pathlib.Path", "_args_": ["${a}", {"_target_": "builtins.str"}]},
        "later": [{"_target_": "builtins.int", "_partial_": True, "base": 2}],
        "method": {"_target_": "fractions.Fraction.from_float", "_args_": [0.5]},
        "raw": {"_target_": "builtins.dict", "_recursive_": False, "a": {"_target_": "b.c"}},
    }
    built = instantiated(node, "key")
    assert (str(built["path"]), built["later"][0]("11"), built["method"]) == ("${a}", 3, 0.5)
    assert built["raw"] == {"a": {"_target_": "b.c"}}


def test_a_file_that_is_read_without_hydra_is_what_hydra_composes():
    names = [path.stem for path in (CONF / "explainer").glob("*.yaml") if path.stem != "none"]
    config = composed(["model=edgebank", f"explainer=[{','.join(names)}]", "logger=[csv,wandb]"])
    assert config["explainer"] == {name: built_in("explainer", name)[name] for name in names}
    assert config["logger"] == built_in("logger", "csv") | built_in("logger", "wandb")
    assert config["trainer"] == built_in("trainer", "default")
