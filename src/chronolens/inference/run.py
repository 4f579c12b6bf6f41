"""A finished run, ready to answer questions."""

from functools import cached_property
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
import torch

from chronolens.data.base import TemporalData
from chronolens.data.readers.scan import unlogged_warnings
from chronolens.errors import ConfigError, DataError, require
from chronolens.explain.base import Explainer
from chronolens.explain.explanation import Explanation
from chronolens.explain.inputs.attribution import Attribution
from chronolens.explain.inputs.named_targets import NamedTargets
from chronolens.explain.inputs.relevance import Collector
from chronolens.explain.settings import StudySettings
from chronolens.graph import DataSpec
from chronolens.io.download import no_downloads
from chronolens.models.base import Model
from chronolens.store.config import composed
from chronolens.store.folder import RunFolder
from chronolens.store.moved import relocated
from chronolens.store.plan import Config, build_data, build_explainers, build_model, call

Rows: TypeAlias = pd.DataFrame | str | Path
MAX_EXPLAINED = 100_000  # each query yields up to 2N rows
_SECTIONS = (
    *("model", "data", "protocol", "negatives", "explainer", "explain"),
    *("stages", "optimizer", "trainer", "logger"),
)


class Run:
    """What `chronolens.load` returns. Tables are DataFrames or files, in the user's own ids and
    times. `events` replaces the training file as the history, and may hold new nodes."""

    def __init__(self, folder: RunFolder, device: str = "cpu") -> None:
        self.path = folder.path
        self.config = saved_config(folder)
        self.metrics = folder.metrics()
        self._folder, self._manifest, self._device = folder, folder.manifest(), _usable(device)
        self._spec, model = saved_model(folder, self.config)
        self._model: Any = model.to(self._device).eval()

    def predict(self, queries: Rows, events: Rows | None = None) -> pd.DataFrame:
        """The queries, with the model's answer to each."""
        raise NotImplementedError

    def recommend(
        self, src: Any, time: Any = None, k: int = 10, events: Rows | None = None
    ) -> pd.DataFrame:
        """The k likeliest destinations for `src` at `time`, which by default is now."""
        raise ConfigError("Only a run that predicts links can recommend")

    def explain(
        self, queries: Rows, explainer: str | None = None, events: Rows | None = None
    ) -> Explanation:
        """What led to each prediction, by the run's own explainer or the one that is named."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return (
            f"<Run of {type(self._model).__name__} on {self.config['data']['name']}: {self.path}>"
        )

    def _explainer(self, name: str | None) -> tuple[str, Explainer]:
        """With the run's settings for it, if it had any."""
        require(isinstance(name, str | None), f"explain takes one explainer's name, not {name!r}")
        nodes = self.config["explainer"]
        if name is None and not nodes:
            name = "self" if "self" in self._model.offers else "pbone"
            name = "lrp" if "relevance" in self._model.offers else name
        name = name or next(iter(nodes))
        if name not in nodes:
            shipped = _shipped_explainers()
            choices = ", ".join(sorted({*nodes, *shipped}))
            require(name in shipped, f"There is no explainer {name!r}: choose one of {choices}")
            nodes = composed([f"explainer={name}"])["explainer"]
        return name, build_explainers({name: nodes[name]}, type(self._model))[name]

    @cached_property
    def _study(self) -> StudySettings:
        return call(StudySettings, self.config["explain"], "explain")

    def _relevance(
        self, name: str, explainer: Explainer, subject: NamedTargets, asked: pd.DataFrame
    ) -> Explanation:
        """An explanation by inputs. `asked` has a row for each of the subject's targets."""
        collector = Collector(name, explainer, subject, self._study.max_candidates)
        for case in subject.cases(self._model, self._device, self.config["seed"]):
            collector.add(case, Attribution.by(explainer, case))
        return collector.explanation(asked.rename_axis("query").reset_index())

    def _training_data(self) -> TemporalData:
        """The data as the run saw it."""
        with self._folder.reading("config.yaml"):
            data = build_data(self.config, type(self._model))
        with self._folder.reading("run.json"):
            data.restore(self.path, self._manifest["fitted"])
            data_hash = self._manifest["data_hash"]
        try:
            with no_downloads(), unlogged_warnings():
                data.load()
        except DataError as error:
            raise DataError(f"{error}\nPass the history as `events` to do without it") from None
        if data.digest != data_hash:
            raise DataError(
                f"{self.config['data'].get('path') or self.config['data']['name']} has changed "
                "since this run was trained. To use it as it is now, pass it as `events`"
            )
        return data


def check_explained(count: int) -> None:
    if not 0 < count <= MAX_EXPLAINED:
        raise DataError(f"explain takes 1 to {MAX_EXPLAINED:,} queries, not {count:,}")


def saved_config(folder: RunFolder) -> Config:
    """With the paths of data files that were moved along with the folder put right."""
    with folder.reading("config.yaml"):
        config = folder.config()
        for section in _SECTIONS:
            config[section] = dict(config[section])
        return relocated(config, folder.path)


def saved_model(folder: RunFolder, config: Config) -> tuple[DataSpec, Model]:
    """The model with its best weights, and the sizes that it was built for."""
    with folder.reading("run.json"):
        spec = DataSpec(**folder.manifest()["spec"])
    with torch.random.fork_rng(devices=[]):  # the caller's random stream is not ours to use
        model = build_model(config, spec)
    folder.load_weights(model)
    return spec, model


def _usable(device: str) -> torch.device:
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError) as error:  # a build without CUDA raises the latter
        raise ConfigError(f"Cannot use device={device!r}: {str(error).splitlines()[0]}") from None


def _shipped_explainers() -> set[str]:
    names = [path.name for path in (files("chronolens.conf") / "explainer").iterdir()]
    return {name.removesuffix(".yaml") for name in names if name.endswith(".yaml")} - {"none"}
