"""The commands that use a finished run."""

import shutil
from inspect import signature

import pandas as pd
import pytest

import chronolens
from chronolens.answers.links import LinkRun
from chronolens.answers.signals import SignalRun
from chronolens.cli.commands import COMMANDS
from chronolens.cli.main import main
from tests.messages import HOSTILE, contents, messages_table, on, read_exactly
from tests.small import metrics_of, untimed


@pytest.fixture
def run(trained, messages, tmp_path, monkeypatch, capsys):
    """The tests work in a folder of their own, which holds queries.csv."""
    folder = trained(*on(messages))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")
    pd.DataFrame({"from": HOSTILE, "to": "hub"}).to_csv("queries.csv", index=False)
    capsys.readouterr()
    return folder


@pytest.fixture
def refusal(capsys):
    def of(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(arguments)
        assert stop.value.code == 1
        return capsys.readouterr().err

    return of


@pytest.mark.parametrize("command", ["predict", "explain"])
def test_names_stay_text_in_the_terminal(run, command, capsys, tmp_path):
    with (tmp_path / "queries.csv").open("a") as file:
        file.write("\x1b[2Jwipe,hub\n")
    main([command, f"run={run}", "queries=queries.csv", "new_nodes=true"])
    printed = capsys.readouterr()
    assert all(name in printed.out for name in HOSTILE) and "logit" in printed.out
    assert "\x1b" not in printed.out + printed.err and r"\x1b[2Jwipe" in printed.out


@pytest.mark.parametrize("command", ["predict", "explain"])
def test_parquet_is_exact_and_csv_runs_no_formula(run, command):
    for out in ("a.parquet", "new/a.csv"):
        main([command, f"run={run}", "queries=queries.csv", f"out={out}"])
    expected = getattr(chronolens.load(run), command)("queries.csv")
    expected = expected if command == "predict" else expected.to_frame()
    pd.testing.assert_frame_equal(pd.read_parquet("a.parquet"), expected)
    source = "from" if command == "predict" else "src"
    assert "=1+1" in set(expected[source])
    assert read_exactly("new/a.csv")[source].equals(expected[source].replace("=1+1", "'=1+1"))


def test_events_and_explainer_are_used(run):
    messages_table().head(3).assign(From="$x$", To="newcomer").to_csv("later.tsv", sep="\t")
    options = ["history=later.tsv", "new_nodes=true", "explainer=recent", "out=a.parquet"]
    main(["explain", f"run='{run}'", "queries=queries.csv", *options])
    events = pd.read_parquet("a.parquet")
    assert list(events["dst"]) == ["newcomer"] * 3 and events["score"].max() == -60


def test_each_option_of_a_question_is_an_argument_of_its_method():
    own = {"run", "out", "device", "add", "history", "src_table", "dst_table", "sources", "verb"}
    own |= {"reasons"}
    for name, command in COMMANDS.items():
        methods = [getattr(kind, name) for kind in (LinkRun, SignalRun) if hasattr(kind, name)]
        arguments = {argument for method in methods for argument in signature(method).parameters}
        assert methods or name in ("train", "evaluate", "compare", "dashboard")
        if methods:
            assert {option.name for option in command.options} - own <= arguments, name


def test_the_daily_routine(run, tmp_path, capsys):
    for day in ("04", "05"):
        messages_table(20).assign(Date=f"2024-03-{day} 10:00").to_csv(f"{day}.csv", index=False)
    main(["save", f"run={run}", "add=04.csv", "out=today"])
    main(["save", "run=today", "add=05.csv", "out=today"])
    main(["accuracy", "run=today", "period=1d", "out=accuracy.csv"])
    assert len(pd.read_csv("accuracy.csv")) == 2
    for question in (
        "recommend dst=hub horizon=2h reasons=true verb=mailed",
        "outlook horizon=2h",
        "activity horizon=2h nodes=hub",
        "bursts period=2h",
        "backtest horizon=2h",
        "importance num_events=20",
        "counterfactual queries=queries.csv max_events=2",
    ):
        main([*question.split(), f"run={run}", f"out={question.split()[0]}.csv"])
    assert set(pd.read_csv("recommend.csv")["dst"]) == {"hub"}
    assert pd.read_csv("recommend.csv")["reasons"].str.contains(" mailed ").all()
    assert pd.read_csv("activity.csv")["node"].tolist() == ["hub"]
    assert capsys.readouterr().out.count("Wrote") == 8


def test_a_long_answer_is_cut_with_a_hint(run, messages, capsys):
    main(["predict", f"run={run}", f"queries={messages}"])
    assert "first 50 of 400: pass out=FILE" in capsys.readouterr().out


@pytest.mark.parametrize("command", ["predict", "explain"])
def test_no_file_is_overwritten(run, command, messages, tmp_path, refusal):
    (tmp_path / "link.csv").symlink_to(tmp_path / "absent.csv")
    before = contents(tmp_path) | contents(run) | contents(messages.parent)
    for out in ("queries.csv", "link.csv", messages, run / "predictions.parquet"):
        assert "exists" in refusal(command, f"run={run}", "queries=queries.csv", f"out={out}")
    assert contents(tmp_path) | contents(run) | contents(messages.parent) == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("predict run={run}", "queries=... is missing"),
        ("predict run={run} queries=queries.csv explainer=self", "the options are run="),
        ("predict run={run} queries=queries.csv queries=queries.csv", "given twice"),
        ("predict run={run} queries=absent.csv", "absent.csv does not exist"),
        ("predict run={run} queries=queries.csv out=a.xlsx", "end it in .parquet"),
        ("predict run={run} queries=queries.csv out=queries.csv/a.csv", "Cannot write"),
        ("predict run={run} queries=queries.csv device=quantum", "Cannot use device"),
        ("recommend run={run}", "Give src, or else dst"),
        ("recommend run={run} src=hub k=many", "k must be a whole number"),
        ("recommend run={run} src=hub new_only=1", "true or false"),
        ("recommend run={run} sources=absent.txt", "Cannot read absent.txt"),
        ("recommend run={run} src=hub separator=;", "there is no file to read"),
        ("outlook run={run}", "horizon=... is missing"),
        ("forecast run={run}", "trained on readings"),
        ("predict run={run} queries=queries.csv graph=queries.csv", "graph"),
        ("explain run=. queries=queries.csv", "not a run folder"),
        ("explain run={run} queries=queries.csv explainer=none", "choose one of"),
        ("evaluate", "run=... is missing"),
        ("evaluate run={run} out={run}", "is not empty"),
        ("evaluate run={run} out=queries.csv", "Cannot make the folder"),
        ("evaluate run={run} model.width=4", "evaluate cannot change model.width"),
        ("evaluate run={run} trainer.max_epochs=4", "evaluate cannot change"),
        ("evaluate run={run} explain.num_querys=4", "did you mean explain.num_queries"),
        ("evaluate run={run} protocol=dyglib,default", "takes one value"),
        ("evaluate run={run} protocol=strict", "There is no protocol=strict"),
        ("evaluate run={run} trainer.accelerator=quantum", "Lightning cannot use"),
        ("evaluate run={run} data.path=queries.csv", "queries.csv"),
    ],
)
def test_a_wrong_command_says_why_and_leaves_nothing(run, arguments, message, refusal, tmp_path):
    assert message in refusal(*arguments.format(run=run).split())
    assert [path.name for path in tmp_path.iterdir()] == ["queries.csv"]


def test_evaluate_repeats_the_figures_in_a_new_usable_folder(run, messages, tmp_path, refusal):
    before = contents(run)
    main(["evaluate", f"run={run}", f"data.path={shutil.copy(messages, 'moved (1).csv')}"])
    (again,) = (tmp_path / "outputs").iterdir()
    assert untimed(metrics_of(again)) == untimed(metrics_of(run))
    assert contents(run) == before and (again / "report.html").exists()
    first, second = (chronolens.load(folder).predict("queries.csv") for folder in (run, again))
    assert first.equals(second)

    messages_table().head(399).to_csv("edited.csv", index=False)
    assert "The data has changed" in refusal("evaluate", f"run={again}", "data.path=edited.csv")


def test_evaluate_takes_another_protocol_explainer_and_shift(run, tmp_path):
    options = ["explainer.pgexplainer.num_steps=3", "explainer=[pbone,pgexplainer]"]
    protocol = ["protocol=dyglib", "protocol.held_out_nodes=0.0"]
    main(["evaluate", f"run={run}", *options, *protocol, "data.shift=0.5", "out=again"])
    metrics = metrics_of(tmp_path / "again")
    assert {"explain/pbone/fall@5", "explain/pgexplainer/fall@5"} <= metrics.keys()
    assert "explain/self/fall@5" not in metrics and metrics["test/ap"] != metrics_of(run)["test/ap"]
    assert pd.read_parquet("again/explanations.parquet")["added"].any()
