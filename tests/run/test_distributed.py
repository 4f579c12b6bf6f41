"""DDP, with two CPU processes on loopback."""

import signal

import pandas as pd
import pytest
import torch
from lightning.fabric.plugins.environments.lightning import find_free_network_port

from tests.run.running import TINY, TRAIN_ONLY, child, command, into, skip_figures, status, wait_for
from tests.small import metrics_of

# Forked, the processes need not import torch again.
TWO = ("trainer=ddp", "trainer.devices=2", "trainer.strategy=ddp_fork")
# Without dropout, the processes' mean gradient is the single process's.
SAME = (
    *TINY,
    "model.dropout=0",
    "data.num_events=1510",
    "optimizer.lr=0.01",
    "data.batch_size=100",
)
LONGER = (*SAME, "trainer.max_epochs=3", "explain.every_n_epochs=3")


def curve(folder):
    return pd.read_csv(folder / "curves.csv")


@pytest.fixture(scope="module")
def single(tmp_path_factory):
    folder = tmp_path_factory.mktemp("single")
    assert command("train", *LONGER, into(folder)) == 0
    return folder


@pytest.mark.parametrize("protocol", ["default", "dyglib"])
def test_validation_is_the_same_on_one_and_two_processes(protocol, tmp_path):
    frozen = (*SAME, "explainer=none", "optimizer.lr=1e-30", "trainer.limit_train_batches=1")
    for name, devices in (("one", ()), ("two", TWO)):
        assert (
            command("train", *frozen, f"protocol={protocol}", *devices, into(tmp_path / name)) == 0
        )
    one, two = metrics_of(tmp_path / "one"), metrics_of(tmp_path / "two")
    events = (pd.read_parquet(tmp_path / "one/predictions.parquet")["kind"] == "true").sum()
    assert events % 2 == 1
    for key in ("val/ap", "val/auc"):
        assert curve(tmp_path / "two")[key][0] == pytest.approx(one[key], abs=1e-6)
    assert two["test/ap"] == pytest.approx(one["test/ap"], abs=1e-6)


def test_each_job_of_a_sweep_trains_once_on_two_processes(single, tmp_path, capfd, monkeypatch):
    monkeypatch.setenv("CHRONOLENS_CACHE", str(tmp_path / "cache"))
    skip_figures(monkeypatch)
    sweep = ("-m", *LONGER, *TWO, "model.lambda_t=0.5,0", into(tmp_path / "sweep", "sweep"))
    assert command("train", *sweep) == 0
    printed = capfd.readouterr().out
    assert printed.count("in 2 processes") == printed.count("Saved in") == 2
    assert printed.count("Fitting the confounders") == 1

    job = tmp_path / "sweep" / "model.lambda_t=0.5"
    one, two = metrics_of(single), metrics_of(job)
    assert one["test/ap"] > 0.55 and one.keys() == two.keys()
    assert two["test/ap"] == pytest.approx(one["test/ap"], abs=0.01)
    assert {file.name for file in job.iterdir()} == {file.name for file in single.iterdir()}
    logged = pd.read_csv(job / "csv/metrics.csv")
    assert logged["train/loss"].count() == 3 and logged["val/explain/self/aufsc"].count() == 1


def test_two_machines_train_one_run(single, tmp_path):
    nodes = ("train", *LONGER, *TWO, "trainer.devices=1", "trainer.num_nodes=2")
    env = {"MASTER_PORT": str(find_free_network_port())}
    with (
        child(*nodes, into(tmp_path), env=env | {"NODE_RANK": "0"}) as first,
        child(*nodes, into(tmp_path), env=env | {"NODE_RANK": "1"}) as second,
    ):
        assert status(first) == status(second) == 0
    assert metrics_of(tmp_path)["test/ap"] == pytest.approx(metrics_of(single)["test/ap"], abs=0.01)


def test_sigterm_saves_and_one_process_can_go_on(tmp_path):
    endless = ("trainer.max_epochs=1000", "callbacks.early_stopping.patience=1000")
    with child("train", *TRAIN_ONLY, *TWO, *endless, into(tmp_path)) as process:
        wait_for((tmp_path / "last.ckpt").exists, process)
        process.terminate()
        assert status(process) == 128 + signal.SIGTERM
    epochs = torch.load(tmp_path / "last.ckpt", weights_only=True)["epoch"] + 2
    resumed = (f"resume={tmp_path}", "trainer=default", "trainer.accelerator=cpu")
    assert command("train", *resumed, f"trainer.max_epochs={epochs}") == 0
    assert curve(tmp_path)["epoch"].tolist() == list(range(epochs))
