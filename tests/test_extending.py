"""The examples of docs/extending.md, written out and run as they stand."""

import re
import shlex
import sys
from pathlib import Path

import pandas as pd
import pytest

import chronolens
from chronolens.cli.main import main
from tests.messages import messages_table
from tests.small import SMALL_PLANTED, SMALL_RUN, metrics_of

PAGE = (Path(__file__).parents[1] / "docs/extending.md").read_text(encoding="utf-8")
MODEL, EXPLAINER, DATA = re.findall(r"```bash\nchronolens (.*)\n```", PAGE)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    for name, text in re.findall(r"^`(\S+)`\n\n```\w+\n(.*?)```", PAGE, re.DOTALL | re.MULTILINE):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)

    def command(line, *overrides):
        main([*shlex.split(line), *SMALL_RUN, *overrides, "hydra.run.dir=run"])
        return tmp_path / "run"

    return command


def test_a_users_model_learns_and_can_be_loaded(run):
    folder = run(MODEL, "data.num_events=4000", "data.num_nodes=200", "trainer.max_epochs=3")
    metrics, saved = metrics_of(folder), pd.read_parquet(folder / "predictions.parquet")
    assert metrics["test/ap"] > metrics["control/ap"] + 0.1
    assert metrics["explain/pbone/precision"] > metrics["explain/random/precision"] + 0.3
    pd.testing.assert_frame_equal(chronolens.load(folder).predict(saved), saved, atol=1e-5)


def test_a_users_explainer_is_measured_and_usable_afterwards(run):
    folder = run(EXPLAINER, *SMALL_PLANTED)
    assert "explain/keep_one/aufsc" in metrics_of(folder)
    why = chronolens.load(folder).explain(pd.DataFrame({"src": ["amber-ant"], "dst": "amber-bat"}))
    assert why.explainer == "keep_one" and len(why.to_frame())


def test_a_users_data_set_has_a_name(run):
    names = ["payer", "payee", "paid_at", "amount", "kind"]
    messages_table().set_axis(names, axis=1).to_csv("payments.csv")
    assert chronolens.load(run(DATA)).config["data"]["name"] == "payments"
