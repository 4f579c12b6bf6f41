"""The experiments in conf/, and that those of the SIG paper have its settings."""

from functools import cache

import pytest

from chronolens.errors import ConfigError
from chronolens.store.config import composed, hydra_session
from chronolens.store.overrides import flat
from chronolens.store.parts import CONF
from chronolens.sweep.grid import jobs_of
from chronolens.training.plan import Plan
from tests.running import command, into
from tests.small import SMALL_PLANTED

EXPERIMENTS = sorted(path.stem for path in (CONF / "experiment").glob("*.yaml"))
OF_THE_SIG_PAPER = ["ablation", *(name for name in EXPERIMENTS if name.startswith("sig_"))]
ALL_SETS, SHIFTED_SETS = {"wikipedia", "reddit", "mooc", "lastfm", "sx"}, {"reddit", "lastfm", "sx"}
APPENDIX_E = {
    "protocol.split_by": "count",
    "protocol.negatives_from": "nodes",
    "data.split": [0.7, 0.15, 0.15],
    "data.batch_size": 600,
    "optimizer._target_": "torch.optim.Adam",
    "optimizer.lr": 1e-4,
    "optimizer.weight_decay": 1e-6,
    "optimizer.lr_decay": 1,
    "negatives.per_positive": 5,
    "negatives.historical_share": 0,
    "callbacks.early_stopping.patience": 5,
    "callbacks.flat": None,
    "explain.fidelity": True,
    "explain.removal": "mask",
}


@cache
def jobs(name):
    with hydra_session():
        return jobs_of([f"experiment={name}"], "config", False)[0]


@cache
def last_job(name):
    return composed(jobs(name)[-1])


def swept(name, key):
    lines = (line.partition("=") for job in jobs(name) for line in job)
    return {value for given, _, value in lines if given == key}


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_every_experiment_names_its_model_and_can_run(name):
    assert Plan.of(last_job(name)).config["model"]["name"] in ("sig", "gcn_gru")


@pytest.mark.parametrize("name", OF_THE_SIG_PAPER)
def test_the_sig_papers_experiments_have_its_settings(name):
    options = flat(last_job(name))
    expected = APPENDIX_E | {"explain.fidelity": name != "sig_time"}
    assert {key: options[key] for key in APPENDIX_E} == expected
    model = [options[f"model.{key}"] for key in ("num_recent", "key_events", "width", "lambda_i")]
    assert model == [50, None, 100, 1]
    if name not in ("sig_time", "sig_throughput"):  # which only take the time
        assert (options["trainer.max_epochs"], options["explain.num_queries"]) == (300, 500)
        assert options["protocol.sample_above"] > 0.15 * 1_443_339  # all of SX's test events


@pytest.mark.parametrize(
    "chosen",
    [
        "experiment=[sig_paper,sweep_lambda]",
        "experiment=[shift,sig_paper]",
        "experiment=sig_paper model=sig",
    ],
)
def test_sig_under_the_papers_settings_is_the_papers_model_however_it_is_chosen(chosen):
    assert composed(chosen.split())["model"] == last_job("sig_paper")["model"]
    assert composed(chosen.split())["model"] != composed(["model=sig"])["model"]


def test_a_launched_job_is_the_papers_model_too(tmp_path, monkeypatch):
    trained = []
    monkeypatch.setattr("chronolens.sweep.job.train", lambda config, *_: trained.append(config))
    one_job = ("model.lambda_t=0", "model.lambda_s=0", "seed=0", "logger=csv", *SMALL_PLANTED)
    command("train", "experiment=[sig_paper,sweep_lambda]", *one_job, into(tmp_path, "sweep"))
    (config,) = trained
    assert not config["model"]["limit_age"] and list(config["explainer"]) == ["sig_paper"]


def test_a_table_of_models_refuses_one_model_for_all_its_rows():
    with pytest.raises(ConfigError, match="chooses its models"):
        jobs_of(["experiment=sig_accuracy", "model=sig"], "config", False)
    assert len(jobs_of(["experiment=ablation", "model=sig_plus"], "config", False)[0]) == 30


def test_a_period_that_never_ends_in_training_is_refused():
    data = Plan.of(composed(["experiment=with/dida", *SMALL_PLANTED])).data
    with pytest.raises(ConfigError, match="30d is longer than the training split"):
        data.load()


@pytest.mark.parametrize("model", ["tgn_explained", "tgat", "gm_ori", "dida"])
def test_the_baselines_get_the_papers_settings_too(model):
    config = composed([f"experiment=[sig_fidelity,with/{model}]", "data=lastfm"])
    options = flat(Plan.of(config).config)
    assert {key: options[key] for key in APPENDIX_E} == APPENDIX_E
    assert options["model.name"] == model.removesuffix("_explained")
    assert options["data.period"] == ("30d" if model == "dida" else None)


def test_the_tables_have_the_papers_data_and_shifts():
    assert swept("sig_accuracy", "data") == swept("sig_fidelity", "data") == ALL_SETS
    assert swept("sig_time", "data") == {"reddit", "lastfm"}
    assert swept("sig_shift", "data") == swept("ablation", "data") == SHIFTED_SETS
    assert swept("sig_shift", "data.shift") == {"0.4", "0.6", "0.8"}
    assert swept("ablation", "data.shift") == {"null", "0.8"}


def test_the_case_study_draws_two_sparsities_and_the_control_fits_no_dictionary(
    trained, monkeypatch
):
    monkeypatch.delattr("chronolens.tasks.links.confounders.Confounders.embed")
    small = ("model.num_recent=5", "model.width=8", "trainer.limit_train_batches=1")
    chosen = ("experiment=[sig_case_study,ablate/dictionary]", "data=planted")
    folder = trained(*chosen, *SMALL_PLANTED, *small, "explain.num_queries=2")
    narrow, wide = (folder / f"explanation{name}.png" for name in ("", "_wider"))
    assert narrow.read_bytes() != wide.read_bytes()
