"""A finished run: what every kind of run has, whatever questions it answers."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import torch

from chronolens.errors import ConfigError, DataError, require
from chronolens.explain.base import Explainer
from chronolens.explain.settings import StudySettings
from chronolens.graph import DataSpec
from chronolens.io.download import no_downloads
from chronolens.store.building import build_data, build_explainers, build_model
from chronolens.store.folder import RunFolder
from chronolens.store.parts import CONF, built_in, call

if TYPE_CHECKING:
    from chronolens.data.base import TemporalData

MAX_EXPLAINED = 100_000  # each query yields up to 2N rows


class Run:
    """What `chronolens.load` returns. Tables are DataFrames or files, in the user's own ids and
    times. Further keywords of a question, such as `date_format`, say how to read its tables, as
    `data.*` does in training.

    Training passes the `metrics` and the `data` that it holds, before the folder is finished.
    """

    def __init__(
        self,
        folder: RunFolder,
        device: str = "cpu",
        metrics: dict[str, float] | None = None,
        data: "TemporalData | None" = None,
    ) -> None:
        self.folder, self.path, self.device = folder, folder.path, _usable(device)
        self.config, self.manifest = folder.config(), folder.manifest()
        self.metrics = folder.metrics() if metrics is None else metrics
        with folder.reading("run.json"):
            self.spec = DataSpec(**self.manifest["spec"])
            self.data_hash = self.manifest["data_hash"]
        with torch.random.fork_rng(devices=[]):  # the caller's random stream is not ours to use
            model = build_model(self.config, self.spec)
        folder.load_weights(model)
        self.model: Any = model.to(self.device).eval()
        if data is not None:
            self.data = data

    def __repr__(self) -> str:
        return f"<Run of {type(self.model).__name__} on {self.config['data']['name']}: {self.path}>"

    @cached_property
    def data(self) -> "TemporalData":
        """The DataModule, with the data as the run saw it."""
        with self.folder.reading("config.yaml"):
            data = build_data(self.config, type(self.model))
        with self.folder.reading("run.json"):
            data.restore(self.path, self.manifest["fitted"])
        try:
            with no_downloads():
                data.load()
        except DataError as error:
            raise DataError(f"{error}\nPass the history as `events` to do without it") from None
        self.check_unchanged(data.digest)
        return data

    @cached_property
    def study(self) -> StudySettings:
        return call(StudySettings, self.config["explain"], "explain")

    def check_unchanged(self, digest: str) -> None:
        """Of data that is read again, since the folder holds no copy of it."""
        if digest != self.data_hash:
            raise DataError(
                f"{self.config['data'].get('path') or self.config['data']['name']} has changed "
                "since this run was trained. To use it as it is now, pass it as `events`"
            )

    def explainer(self, name: str | None = None) -> tuple[str, Explainer]:
        """The run's own, or the one that is named, with the run's settings for it if it had any."""
        require(isinstance(name, str | None), f"explain takes one explainer's name, not {name!r}")
        nodes = self.config["explainer"]
        name = name or next(iter(nodes), None) or _default_explainer(self.model.offers)
        if name not in nodes:
            shipped = {path.stem for path in (CONF / "explainer").glob("*.yaml")} - {"none"}
            choices = ", ".join(sorted({*nodes, *shipped}))
            require(name in shipped, f"There is no explainer {name!r}: choose one of {choices}")
            nodes = built_in("explainer", name)
        return name, build_explainers({name: nodes[name]}, type(self.model))[name]


def check_explained(count: int) -> None:
    if not 0 < count <= MAX_EXPLAINED:
        raise DataError(f"explain takes 1 to {MAX_EXPLAINED:,} queries, not {count:,}")


def _default_explainer(offers: frozenset[str]) -> str:
    if "relevance" in offers:
        return "lrp"
    return "self" if "self" in offers else "pbone"


def _usable(device: str) -> torch.device:
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError) as error:  # a build without CUDA raises the latter
        raise ConfigError(f"Cannot use device={device!r}: {str(error).splitlines()[0]}") from None
