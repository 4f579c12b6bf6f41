"""The start of a run: checking its options, loading its data and marking its folder."""

from dataclasses import asdict

from chronolens.data.readers.scan import unlogged_warnings
from chronolens.io.terminal import say, show
from chronolens.store.folder import RunFolder
from chronolens.store.parts import Config
from chronolens.training.cautions import warn_of_options
from chronolens.training.devices import check_launch, join_launch
from chronolens.training.process import Process
from chronolens.training.resume import check_continues, restore_best
from chronolens.training.settings import Invocation, Settings
from chronolens.training.trainers import Trainers


def checked_settings(config: Config, invocation: Invocation) -> Settings:
    lent = {"devices": invocation.gpus} if invocation.gpus else {}
    trainers = Trainers.of(join_launch(config["trainer"] | lent), invocation.can_rerun)
    settings = Settings.of(config, trainers)
    check_launch(trainers.probe.num_devices, trainers.probe.num_nodes)
    if Process.this().is_first:
        facts = settings.learns, trainers.processes, invocation.in_sweep
        warn_of_options(settings.plan, invocation.given, *facts)
    return settings


def begin(settings: Settings, folder: RunFolder) -> None:
    config, data = settings.plan.config, settings.plan.data
    with unlogged_warnings():
        data.load()
    show(None, data.describe())
    for warning in data.warnings:
        say(f"Warning: {warning}", error=True)
    if folder.last.exists():
        check_continues(folder, config, data.digest)
        restore_best(folder)
        say(f"Continuing from {folder.last}")
    described = {"kind": data.kind, "data_hash": data.digest, "spec": asdict(data.spec)}
    described |= settings.plan.described_task()
    described |= {"monitor": settings.monitor.name, "mode": settings.monitor.mode}
    folder.begin(config, described)
    for stale in [] if folder.last.exists() else [folder.best, folder.curves]:
        stale.unlink(missing_ok=True)  # of an attempt that died before its first checkpoint
    (folder.path / "error.txt").unlink(missing_ok=True)
    folder.begin(config, described | {"fitted": data.save(folder.path)})
