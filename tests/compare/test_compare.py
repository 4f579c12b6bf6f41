"""`chronolens compare`, on run folders whose figures are made up so that the answer is known."""

import copy
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from sklearn.metrics import average_precision_score, roc_auc_score

import chronolens
from chronolens.compare.comparison import finished_runs
from chronolens.compare.differences import differences
from chronolens.compare.figures import figures_of
from chronolens.compare.result import RunResult
from chronolens.compare.settings import trials_of
from chronolens.store.config import composed
from chronolens.store.folder import RunFolder
from tests.running import command, skip_figures

BASE = composed(["model=sig"])
EVENTS = 250
BOUNDS = {"": 0, "/low": -0.001, "/high": 0.001}


def link_predictions(skill, seed, partner="b"):
    """Runs share most of their noise, as models tested on the same events do."""
    label = np.repeat([1, 0], EVENTS)
    shared, own = (np.random.default_rng(n).normal(size=len(label)) for n in (99, seed))
    rows = {"src": "a", "dst": partner, "time": np.tile(np.arange(EVENTS), 2), "label": label}
    logit = (skill * label + shared + 0.05 * own).round(1)  # with ties
    return pd.DataFrame(rows | {"kind": np.where(label, "true", "random"), "logit": logit})


def made_up(
    path, options=None, seed=0, val=0.5, skill=1.0, metrics=None, rows=None, digest="0", **manifest
):
    config = copy.deepcopy(BASE) | {"seed": seed}
    for key, value in (options or {}).items():
        group, _, name = key.rpartition(".")
        (config[group] if group else config)[name] = value
    rows = link_predictions(skill, seed) if rows is None else rows
    figures = {"speed/train_events_per_s": 2000.0}
    if "label" in rows:
        figures |= {"val/ap": val, "val/auc": 1 - val, "control/ap": 0.5}
        figures["test/ap"] = average_precision_score(rows["label"], rows["logit"])
        figures["test/auc"] = roc_auc_score(rows["label"], rows["logit"])
    folder = RunFolder(path / str(len(list(path.glob("*/run.json")))))
    folder.path.mkdir(parents=True)
    folder.begin(config, {"data_hash": digest} | manifest)
    rows.to_parquet(folder.path / "predictions.parquet")
    folder.best.touch()
    folder.finish(figures | (metrics or {}))
    return folder.metrics()


def curve(explainer, height):
    points = {f"explain/{explainer}/fidelity@{x}": height * x for x in (0.2, 0.6, 1.0)}
    return points | {f"explain/{explainer}/aufsc": height / 2}


def trials(path, metric=None):
    return trials_of([RunResult.of(folder) for folder in finished_runs([path])], metric)


def tables(path, *options):
    with pytest.MonkeyPatch.context() as patch:
        skip_figures(patch)
        assert command("compare", path, *options) == 0
    return {file.stem: pd.read_csv(file) for file in (path / "comparison").glob("*.csv")}


def test_the_best_is_chosen_on_the_mean_of_validation(tmp_path, capsys):
    chosen = [made_up(tmp_path, {"model.lambda_t": 0}, s, val=0.7, skill=0.5 + s) for s in (0, 1)]
    for seed, val in enumerate([0.9, 0.4]):  # the best single run, and the best on test
        made_up(tmp_path, {"model.lambda_t": [1, 1.0][seed]}, seed, val, skill=3)
    found = tables(tmp_path)
    first, second = found["accuracy"].to_dict("records")
    assert (first["model.lambda_t"], first["best"], first["seeds"]) == (0, "*", 2)
    assert first["test/ap"] == pytest.approx(np.mean([run["test/ap"] for run in chosen]))
    assert first["test/ap sd"] == pytest.approx(np.std([r["test/ap"] for r in chosen], ddof=1))
    other = found["differences"].iloc[1]
    assert other["test/ap"] == pytest.approx(second["test/ap"] - first["test/ap"])
    assert 0 < other["low"] < other["test/ap"] < other["high"] and other["is"] == "higher"
    assert (
        len(found["runs"]) == 4 and found["speed"]["training events per s"].tolist() == [2000] * 2
    )

    printed = capsys.readouterr()
    cell = f"{first['test/ap']:.4f} ± {first['test/ap sd']:.4f}"
    assert cell in printed.out and "Best on val/ap: lambda_t=0" in printed.out and not printed.err
    assert f"| {cell} |" in (tmp_path / "comparison/comparison.md").read_text()
    assert cell.replace("±", r"$\pm$") in (tmp_path / "comparison/comparison.tex").read_text()
    assert tables(tmp_path, "metric=auc")["accuracy"]["best"].isna().tolist() == [True, False]
    assert command("compare", tmp_path, "metric=f1") == 1
    assert "choose ap, auc" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("metric", "score", "in_blocks"),
    [("ap", average_precision_score, False), ("auc", roc_auc_score, True)],
)
def test_the_interval_is_that_of_a_plain_paired_bootstrap(metric, score, in_blocks, tmp_path):
    for width, skill in ((1, 1.0), (2, 1.2)):
        options = {"model.width": width, "protocol.mean_over_blocks": in_blocks}
        made_up(tmp_path, options, skill=skill)
    (found,) = differences(*trials(tmp_path, metric)).values()

    worse, better = (link_predictions(s, 0)["logit"].to_numpy().reshape(2, -1) for s in (1.0, 1.2))
    rng, leads = torch.Generator().manual_seed(0), []
    for block in np.split(np.arange(EVENTS), [200] if in_blocks else []):
        draws = [block, *block[torch.randint(len(block), (100, len(block)), generator=rng)]]
        label = np.repeat([1, 0], len(block))
        lead = [
            score(label, better[:, d].ravel()) - score(label, worse[:, d].ravel()) for d in draws
        ]
        leads.append(lead)
    value, *draws = np.mean(leads, axis=0)
    assert found.value == pytest.approx(value) == (found.low + found.high) / 2
    assert found.high - found.low == pytest.approx(2 * 1.96 * np.std(draws), rel=0.25)


def test_a_lower_error_is_better_and_steps_are_drawn_whole(tmp_path):
    step = np.repeat(np.arange(30), 50)
    error = np.random.default_rng(0).uniform(size=30)[step]  # the same for all nodes of a step
    for width, wrong in ((1, np.full(len(step), 0.75)), (2, error)):
        rows = pd.DataFrame({"node": "n", "step": step, "target": 1.0, "prediction": 1 + wrong})
        figures = {"val/mae": wrong.mean(), "test/mae": wrong.mean()}
        made_up(tmp_path, {"model.width": width}, rows=rows, metrics=figures)
    (trial,) = trials(tmp_path)
    assert trial.best.labels == {"model.width": 2}
    ((value, low, high),) = differences(trial).values()
    assert value == pytest.approx(0.75 - error.mean())
    assert high - low == pytest.approx(2 * 1.96 * error.std() / 30**0.5, rel=0.4)


def test_one_data_set_has_the_papers_files_too_and_a_caveat_stays_with_the_figures(tmp_path):
    for name in ("sig", "tgn"):
        made_up(tmp_path, {"model.name": name}, metrics=curve("self", 1))
    for file in tmp_path.glob("*/config.yaml"):
        if "tgn" in file.read_text():
            RunFolder(file.parent).amend(caveat="Fidelity is partial")
    assert tables(tmp_path)["aufsc_by_data"].shape == (2, 3)
    for file in tmp_path.rglob("comparison.*"):
        assert "tgn: Fidelity is partial" in file.read_text()


def test_models_data_and_shifts_make_a_papers_tables(tmp_path, capsys):
    expected = {}
    for name, width, skill in (("sig", 100, 2), ("tgat", 64, 1)):
        for shift in (None, 0.4):
            options = {"model.name": name, "model.width": width, "data.shift": shift}
            run = made_up(
                tmp_path, options, skill=skill - (shift or 0), metrics=curve("self", skill)
            )
            expected[name, shift] = run["test/ap"]
    found = tables(tmp_path)
    by_model = found["ap_by_data"].set_index("model")
    assert list(by_model.index) == ["sig", "tgat", "(control)"]
    for (name, shift), ap in expected.items():
        assert by_model.loc[name, "data.shift=0.4" if shift else "plain"] == pytest.approx(ap)
    assert found["aufsc_by_data"]["plain"].tolist() == [1, 0.5]
    assert found["training_speed_by_data"]["plain"].tolist() == [2000, 2000]
    assert "The runs differ in data.shift" in capsys.readouterr().err

    (axes,) = dict(figures_of(trials(tmp_path)))["against_data.shift"].axes
    drawn = [line.lines[0].get_xydata().tolist() for line in axes.containers]
    assert drawn[0] == [[0, expected["sig", None]], [0.4, expected["sig", 0.4]]] and len(drawn) == 3


def test_how_the_same_content_was_read_tells_no_runs_apart(tmp_path, capsys):
    made_up(tmp_path, {"data.separator": "tab", "data.node_encoding": "cp1252"}, seed=0)
    made_up(tmp_path, {"data.separator": None, "data.node_encoding": None}, seed=1)
    assert tables(tmp_path)["accuracy"]["seeds"].tolist() == [2] and not capsys.readouterr().err
    made_up(tmp_path, {"data.separator": "bar", "data.node_encoding": None}, seed=1)  # swept
    assert tables(tmp_path)["accuracy"]["seeds"].sum() == 3


def test_a_sweep_over_explainers_is_one_model(tmp_path):
    for name, options, height in (
        ("pbone", {}, 0.8),
        ("pg", {"lr": 1}, 0.4),
        ("pg", {"lr": 2}, 0.6),
    ):
        figures = curve(name, height) | curve("random", 0.2)
        made_up(tmp_path, {"explainer": {name: {"_target_": name} | options}}, metrics=figures)
    found = tables(tmp_path)
    assert found["accuracy"]["seeds"].tolist() == [1]
    rows = found["explainers"][["explainer", "explainer.pg.lr", "aufsc"]].fillna(0).to_numpy()
    assert rows.tolist() == [["pbone", 0, 0.4], ["pg", 1, 0.2], ["pg", 2, 0.3], ["random", 0, 0.1]]


@pytest.mark.parametrize(
    ("other", "warning"),
    [
        ({"options": {"protocol.name": "dyglib"}}, "differ in protocol (default, dyglib)"),
        ({"options": {"data.name": "uci"}}, "differ in data (planted, uci)"),
        ({"options": {"data.split": [0.5, 0.25, 0.25]}}, "differ in data.split"),
        ({"options": {"data.num_events": 9}, "digest": "1"}, "differ in data.num_events"),
        ({"options": {"model.name": "tgn"}, "digest": "1"}, "differ in the data's content"),
        ({"options": {"model.width": 1}, "rows": link_predictions(1, 0, "c")}, "other queries"),
    ],
)
def test_runs_that_were_tested_differently_are_not_paired(other, warning, tmp_path, capsys):
    made_up(tmp_path)
    made_up(tmp_path, **other)
    found = tables(tmp_path)
    assert warning in capsys.readouterr().err and "differences" not in found
    assert warning in (tmp_path / "comparison/comparison.md").read_text()


@pytest.mark.parametrize(
    ("kind", "key", "values"),
    [
        ("road", "data.horizon", (1, 6)),
        ("road", "data.target", ("level", "pump")),
        ("snapshots", "data.num_snapshots", (10, 20)),
        ("snapshots", "data.period", ("1d", "7d")),
        ("snapshots", "data.directed", (False, True)),
    ],
)
def test_other_questions_about_the_same_content_are_never_ranked_together(
    kind, key, values, tmp_path
):
    data = composed(["model=gcn_gru", f"data={kind}", "++data.path=a.csv"])["data"]
    for value in values:
        made_up(tmp_path, {"data": dict(data), key: value})
    assert [trial.labels for trial in trials(tmp_path)] == [{key: value} for value in values]


def test_the_period_of_a_stream_is_a_models_own_choice(tmp_path):
    for period in ("1d", "7d"):
        made_up(tmp_path, {"data.period": period})
    (trial,) = trials(tmp_path)
    assert len(trial.settings) == 2


RANKS = np.random.default_rng(0).integers(1, 30, 400).astype(float)


def ranker(path, name, count, factor, options=None):
    """It ranks the first `count` events at `factor` times the rule's rank. Those from the 100th
    on are easy for everyone."""
    rule = np.where(np.arange(400) < 100, RANKS + 20, RANKS)[:count]
    rank = rule * factor
    mrr, lead = (1 / rank).mean(), (1 / rank - 1 / rule).mean()
    figures = {"val/rank/mrr": mrr, "test/rank/mrr": mrr, "rule/rank/mrr": mrr - lead}
    figures |= {f"lead/rank/mrr{end}": lead + step for end, step in BOUNDS.items()}
    figures |= {"ranked/events": count, "ranked/val_events": count}
    made_up(path, {"model.name": name} | (options or {}), metrics=figures, monitor="val/rank/mrr")
    table = pd.DataFrame({"row": range(count), "src": "a", "dst": "b", "rank": rank})
    folder = path / str(len(list(path.glob("*/run.json"))) - 1)
    for file in ("ranks", "val_ranks"):
        table[::-1].assign(first_time_rank=np.nan).to_parquet(folder / f"{file}.parquet")
    return 1 / rank


def test_rankings_on_different_samples_are_compared_on_the_events_that_they_share(tmp_path, capsys):
    fast, slow = ranker(tmp_path, "fast", 400, 1.0), ranker(tmp_path, "slow", 100, 0.5)
    assert fast.mean() > slow.mean()
    found = tables(tmp_path)
    assert found["accuracy"].query("best == '*'")["model"].item() == "slow"
    assert found["accuracy"]["val/rank/mrr"].tolist() == pytest.approx(
        [fast[:100].mean(), slow.mean()]
    )
    gap = found["differences"].iloc[1]
    assert gap["test/rank/mrr"] == pytest.approx((fast[:100] - slow).mean())
    assert gap["low"] < gap["test/rank/mrr"] < gap["high"] < 0
    leads = found["leads"][["model", "is", "ranked"]].to_numpy().tolist()
    assert leads == [["fast", "unclear", 400], ["slow", "higher", 100]]
    assert "different samples of the test events (from 100 to 400)" in capsys.readouterr().err
    (axes,) = next(figures_of(trials(tmp_path)))[1].axes
    assert axes.get_yticklabels()[1].get_text() == "slow (on 100 events)"


def test_an_event_that_is_asked_in_both_directions_counts_twice(tmp_path):
    for name, ranks in (("better", [1.0, 2, 1, 4]), ("worse", [2.0, 2, 4, 4])):
        mrr = np.mean(1 / np.array(ranks))
        figures = {"val/rank/mrr": mrr, "test/rank/mrr": mrr}
        made_up(tmp_path, {"model.name": name}, metrics=figures, monitor="val/rank/mrr")
        queries = {"row": [0, 0, 1, 1], "src": "a", "dst": "b", "inverse": [False, True] * 2}
        pd.DataFrame(queries | {"rank": ranks}).to_parquet(
            max(tmp_path.iterdir()) / "ranks.parquet"
        )
    (gap,) = differences(*trials(tmp_path)).values()
    assert gap.value == pytest.approx(-(0.5 + 0.75) / 4)


def test_seeds_that_ranked_other_samples_are_not_pooled(tmp_path):
    for count in (100, 400):
        ranker(tmp_path, "one", count, 1.0, {"protocol.rank_queries": count})
    (trial,) = trials(tmp_path)
    assert [one.labels for one in trial.settings] == [
        {"protocol.rank_queries": count} for count in (100, 400)
    ]


def test_masking_is_never_pooled_with_deleting(tmp_path, capsys):
    for seed in (0, 1):
        made_up(tmp_path, {"explain.removal": "mask"}, seed, metrics=curve("self", 0.8))
    made_up(tmp_path, {"explain.removal": "delete"}, 2, metrics=curve("self", 0.2))
    rows = tables(tmp_path)["explainers"][["explain.removal", "aufsc"]].to_numpy().tolist()
    assert rows == [["delete", 0.1], ["mask", 0.4]]
    assert "Some runs mask events and others delete them" in capsys.readouterr().err


def test_a_released_folder_is_compared_with_a_new_run_on_its_data(trained, tmp_path, capsys):
    old = Path(__file__).parents[1] / "store/saved/format_1/stream"
    data = chronolens.load(old).config["data"]
    options = [f"data.{key}={data[key]}".replace("'", "") for key in ("path", "features")]
    shutil.copytree(old, tmp_path / "old")
    shutil.copytree(trained("model=rule", "data=events", *options), tmp_path / "new")
    shutil.copy(tmp_path / "new/predictions.parquet", tmp_path / "old")  # its own are cut short
    capsys.readouterr()
    found = tables(tmp_path)
    assert len(found["accuracy"]) == len(found["differences"]) == 2
    assert "Some runs have no full ranking" in capsys.readouterr().err


def test_a_figure_of_ones_own_has_the_direction_that_its_task_recorded(tmp_path, capsys):
    for width, regret in ((1, 0.3), (2, 0.2)):
        figures = {"val/regret": regret, "test/regret": regret}
        made_up(tmp_path, {"model.width": width}, metrics=figures, monitor="val/regret", mode="min")
    assert "differences" not in tables(tmp_path)
    printed = capsys.readouterr()
    assert "Best on val/regret: width=2" in printed.out and not printed.err


def test_figures_show_the_tables_values(tmp_path):
    for t in (0, 1):
        for s in (0, 0.5, 1):
            options = {"model.lambda_t": t, "model.lambda_s": s}
            figures = curve("self", t + s) | curve("recent", 0.1)
            made_up(tmp_path, options, val=0.5 + t / 10 - s / 100, metrics=figures)
    figures = dict(figures_of(trials(tmp_path)))
    (heat,) = figures["heatmap_val"].axes
    assert (heat.get_ylabel(), heat.get_xlabel()) == ("lambda_t", "lambda_s")
    assert np.allclose(heat.images[0].get_array(), [[0.5, 0.495, 0.49], [0.6, 0.595, 0.59]])
    assert heat.patches[0].get_xy() == (-0.5, 0.5)
    own, recent = (line.lines[0].get_ydata() for line in figures["fidelity"].axes[0].containers)
    assert [*own, *recent] == pytest.approx([0.2, 0.6, 1, 0.02, 0.06, 0.1])


def test_a_users_text_stays_text(tmp_path, capsys):
    odd = "=1+$\\frac|<b>%&_\x1b[31m.csv"
    for name in (odd, "plain.csv"):
        made_up(tmp_path, {"data.path": f"/somewhere/{name}"})
    assert command("compare", tmp_path) == 0
    out = tmp_path / "comparison"
    assert "\x1b" not in "".join(capsys.readouterr())
    assert f"'{odd}" in pd.read_csv(out / "accuracy.csv")["data"].tolist()
    assert r"| =1+\$\\frac\|\<b\>%\&\_ \[31m.csv |" in (out / "comparison.md").read_text()
    latex = (out / "comparison.tex").read_text().partition("\n")[2]
    assert r"\$\textbackslash{}frac" in latex and not re.search(r"(?<!\\)[%_#]", latex)
    assert Image.open(out / "accuracy.png").width > 500
    assert (out / "accuracy.pdf").read_bytes().startswith(b"%PDF")


def test_only_its_own_files_are_replaced(tmp_path, capsys):
    made_up(tmp_path)
    made_up(tmp_path, {"model.width": 1})
    assert "differences" in tables(tmp_path)
    (tmp_path / "comparison/notes.txt").write_text("mine")
    (tmp_path / "1/metrics.json").unlink()
    assert "differences" not in tables(tmp_path)
    assert "has not finished" in capsys.readouterr().err
    assert (tmp_path / "comparison/notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("name", "text"),
    [("metrics.json", "{"), ("metrics.json", '{"val/ap": "x"}'), ("config.yaml", "a: 1")],
)
def test_a_damaged_run_is_named(name, text, tmp_path, capsys):
    made_up(tmp_path)
    (tmp_path / "0" / name).write_text(text)
    assert command("compare", tmp_path) == 1
    assert f"{tmp_path / '0'} is damaged: {name}" in capsys.readouterr().err


def test_folders_without_runs_are_refused(tmp_path, capsys):
    assert command("compare") == command("compare", tmp_path) == 1
    assert command("compare", tmp_path / "absent") == 1
    assert "holds no run" in capsys.readouterr().err and not list(tmp_path.iterdir())
