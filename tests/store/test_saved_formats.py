"""Run folders from every release keep opening, and keep their scores. If a change breaks this,
make the code read the old folders: do not make them again."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import chronolens
from chronolens.answers.load import RUNS
from chronolens.cli.main import main
from chronolens.graph import History, Queries
from chronolens.store.migrations import FORMAT
from chronolens.tasks.links.module import LinkPrediction
from tests.small import metrics_of, random_links, random_stream

SAVED = Path(__file__).parent / "saved"
FOLDERS = sorted(path.parent.relative_to(SAVED).as_posix() for path in SAVED.glob("*/*/run.json"))


def test_each_kind_of_run_is_kept_in_the_present_format():
    assert {f"format_{FORMAT}/{kind}" for kind in RUNS} <= set(FOLDERS)


@pytest.mark.parametrize("name", FOLDERS)
def test_an_old_folder_predicts_explains_and_evaluates_as_it_did(name, tmp_path):
    run = chronolens.load(SAVED / name)
    saved = pd.read_parquet(run.path / "predictions.parquet")
    score, measure = ("logit", "test/ap") if "logit" in saved else ("prediction", "test/mae")
    queries = saved.drop(columns=score)
    for answers in (run.predict(queries), run.explain(queries).queries):
        np.testing.assert_allclose(answers[score], saved[score], atol=1e-5, rtol=1e-5)
    main(["evaluate", f"run={run.path}", "explainer=none", f"out={tmp_path}"])
    assert metrics_of(tmp_path)[measure] == pytest.approx(run.metrics[measure], abs=0.01)


def test_an_old_folders_node_features_serve_another_history():
    run = chronolens.load(SAVED / "format_2/frames")
    saved = pd.read_parquet(run.path / "predictions.parquet")
    events = pd.read_parquet(run.path / "data.parquet")
    answers = run.predict(saved[["src", "dst", "time"]], events)
    np.testing.assert_allclose(answers["logit"], saved["logit"], atol=1e-5, rtol=1e-5)
    assert run.with_history(events).log.schema.node_feature_names == [
        "age",
        "team=blue",
        "team=red",
    ]


@pytest.mark.parametrize("name", ["sig", "tally", "gcn_gru"])
def test_a_checkpoint_of_a_users_own_trainer_scores_as_it_did(name):
    """Its model was built with the defaults of its time, which it does not record."""
    folder = SAVED / "format_2/own_trainer"
    model = LinkPrediction.load_from_checkpoint(folder / f"{name}.ckpt").model.eval()
    with torch.no_grad():
        logit = model(Queries.of(random_links()), History.of(random_stream())).logit
    expected = json.loads((folder / "logits.json").read_text())[name]
    np.testing.assert_allclose(logit, expected, atol=1e-4, rtol=1e-4)
