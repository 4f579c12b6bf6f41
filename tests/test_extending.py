"""The examples of the pages on extending, written out and run as they stand."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest

import chronolens
from chronolens.cli.main import main
from tests.run.running import skip_figures
from tests.small import SMALL_PLANTED, SMALL_RUN, metrics_of

DOCS = Path(__file__).parents[1] / "docs"
PAGE = "".join((DOCS / name).read_text("utf-8") for name in ("extending.md", "adding-a-task.md"))
MODEL, EXPLAINER, DATA, TASK = re.findall(r"```bash\nchronolens (.*)\n```", PAGE)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    shutil.copy(DOCS / "examples/messages.csv", ".")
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
    pd.read_csv("messages.csv").set_axis(names, axis=1).to_csv("payments.csv")
    assert chronolens.load(run(DATA)).config["data"]["name"] == "payments"


def test_a_users_task_is_one_folder(run, monkeypatch):
    skip_figures(monkeypatch)
    folder = run(TASK, "model.num_recent=3", "model.num_layers=1")
    saved = pd.read_parquet(folder / "predictions.parquet")
    error = (saved["prediction"] - saved["target"]).abs().mean()
    assert metrics_of(folder)["test/mae"] == pytest.approx(error)
    answers = chronolens.load(folder).predict(pd.read_csv("messages.csv").tail(1))
    assert answers["size"].item() == pytest.approx(saved["prediction"].iloc[-1], abs=1e-5)
    main(["compare", str(folder), "out=compared"])
    assert "mae" in Path("compared/comparison.md").read_text()
