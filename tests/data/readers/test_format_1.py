"""Runs that the first release trained on files which it misread. They must go on reading them so,
or their weights would meet other nodes. Never make the folders in format_1/ again."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import chronolens

SAVED = Path(__file__).parent / "format_1"


@pytest.mark.parametrize(
    ("name", "file"),
    [("spellings", "spellings.csv"), ("blanks", "blanks.txt"), ("counter", "counter.csv")],
)
def test_an_old_run_reads_its_file_as_it_did(name, file):
    run = chronolens.load(SAVED / name)
    saved = pd.read_parquet(run.path / "predictions.parquet")
    score = "logit" if "logit" in saved else "prediction"
    for events in (None, SAVED / file):  # the first is checked against the hash of what was read
        answers = run.predict(saved.drop(columns=score), events)
        np.testing.assert_allclose(answers[score], saved[score], rtol=1e-5, atol=1e-5)
