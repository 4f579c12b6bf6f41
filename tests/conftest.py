"""Keeps the tests off the network and out of the user's folders, and trains small runs."""

import gc
import os
from functools import cache
from pathlib import Path

import pytest
import torch

from tests.small import SMALL_RUN

DATA = Path(os.environ.get("CHRONOLENS_DATA") or Path(__file__).parents[2] / "shared" / "data")
os.environ |= {
    "CHRONOLENS_DATA": str(DATA.absolute()),
    "WANDB_MODE": "offline",
    "WANDB_ERROR_REPORTING": "false",
    "MASTER_ADDR": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "OMP_NUM_THREADS": "1",
    "MPLBACKEND": "Agg",
}
torch.set_num_threads(1)


def pytest_collection_modifyitems(items):
    """Workers take whole files in this order, so the long ones must not be left for the end."""
    long = ("test_docs", "test_accuracy", "test_sweep", "test_packaging", ".ipynb")
    items.sort(key=lambda item: not any(part in item.path.name for part in long))


def pytest_collection_finish():
    """Every full collection of garbage would walk through all that the libraries hold."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    for name in ("CHRONOLENS_CACHE", "WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
        os.environ[name] = str(tmp_path_factory.mktemp(name.lower()))


@pytest.fixture(scope="session")
def real_data():
    def find(relative_path):
        if not (DATA / relative_path).exists():
            pytest.skip(f"{relative_path} is not in CHRONOLENS_DATA")
        return (DATA / relative_path).absolute()

    return find


@pytest.fixture(params=["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"])
def device(request):
    return torch.device(request.param)


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """`trained(*overrides)` is the folder of a short run, made once. Do not change it."""
    from chronolens.store.config import composed
    from chronolens.training.train import train

    @cache
    def run(*overrides):
        config = composed([*SMALL_RUN, *overrides])
        if config["stages"].get("confounders"):
            config["stages"]["confounders"] |= {"encoder_steps": 5, "vade_steps": 5}
        if "tally" in config["stages"] and not any("stages.tally" in given for given in overrides):
            config["stages"]["tally"]["steps"] = 3
        folder = tmp_path_factory.mktemp("run")
        train(config, folder)
        return folder

    return run


@pytest.fixture(scope="session")
def messages(tmp_path_factory):
    """A CSV file of events. Do not change it."""
    from tests.messages import messages_table

    path = tmp_path_factory.mktemp("table") / "messages.csv"
    messages_table().to_csv(path, index=False)
    return path


@pytest.fixture(scope="session")
def shop(trained):
    """A loaded run of tally on the manual's orders, which have two sides and two types."""
    import chronolens

    orders = Path(__file__).parents[1] / "docs/examples/orders.csv"
    roles = ("data.src=customer", "data.dst=product", "data.type=kind", "data.bipartite=true")
    return chronolens.load(trained("data=events", f"data.path={orders}", *roles))
