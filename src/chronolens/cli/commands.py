"""Every command, with its options and its help. This imports nothing, so that help is instant."""

from dataclasses import dataclass
from textwrap import fill


@dataclass(frozen=True)
class Option:
    name: str
    help: str
    #: A `list` may be given several times, or as [A,B].
    kind: type = str
    is_required: bool = False


@dataclass(frozen=True)
class Command:
    summary: str
    #: A question is the loaded run's method of the same name, and these are its arguments.
    options: list[Option]
    #: What else it takes.
    note: str = "data.separator=, data.date_format= and the like say how to read the files."

    def manual(self, name: str) -> str:
        required = "".join(f"{option.name}=... " for option in self.options if option.is_required)
        lines = [f"usage: chronolens {name} {required}[NAME=VALUE ...]", ""]
        lines += [f"{self.summary[0].upper()}{self.summary[1:]}.", "", self.note, ""]
        for option in self.options:
            label = f"  {option.name}=".ljust(15)
            lines.append(fill(option.help, 100, initial_indent=label, subsequent_indent=" " * 15))
        return "\n".join(lines).rstrip()


_LENGTH = "such as 7d or 12h, or a number if the data's times are plain numbers"
_HORIZON = Option("horizon", _LENGTH, is_required=True)
_PERIOD = Option("period", _LENGTH, is_required=True)
_QUERIES = Option(
    "queries",
    "a table of src, dst and time; with no time, a query is about now. For signals: node and step",
    is_required=True,
)
_TIME = Option("time", "now if omitted")
_TYPE = Option("type", "a kind of event, for a run with data.type; any kind if omitted")
_K = Option("k", "how many to list", int)
_NEW_NODES = Option("new_nodes", "true asks about ids that the history does not have", bool)
_NEW_ONLY = Option("new_only", "true leaves out pairs that have met", bool)
_VERB = Option("verb", "what an event is, such as paid; the run's report.verb if omitted")
_GRAPH = Option("graph", "for signals, a graph to use in place of the run's")

_RUN = Option("run", "a finished run folder", is_required=True)
_ADDED = [
    Option("add", "a file of further events; give it once for each file, or as [A,B]", list),
    Option("src_table", "further rows for the table of sources"),
    Option("dst_table", "further rows for the table of destinations"),
    Option("history", "a file that becomes the whole history, whatever it leaves out", list),
]
_EVENTS = Option("events", "a newer version of the whole training file", list)
_OUT = Option("out", "a new .csv, .tsv or .parquet file; without it, the result is printed")
_DEVICE = Option("device", "cpu (the default) or cuda")


def _question(summary: str, *options: Option) -> Command:
    return Command(summary, [_RUN, *options, *_ADDED, _OUT, _DEVICE])


COMMANDS = {
    "train": Command(
        "train a model, then test and explain it",
        [],
        """\
  chronolens train                                  generated data; needs no download
  chronolens train data=events data.path=my.csv     your own table of events
  chronolens train model=sig data=uci               a published method on public data
  chronolens train -m data=uci seed=0,1,2           a sweep

  model=      tally, sig, sig_plus, graphmixer, tgat, tgn, rule, edgebank, dida, gcn_gru
  data=       events, jodie, dyglib, tgb, snapshots, signals (with data.path=FILE);
              planted, noise, hawkes, shortcut, shortcut_varying,
              planted_signal, road (generated);
              or a public set such as uci
  data.src= data.dst= data.time=    columns, by name or by position from 0
  data.type=                        the column of each event's kind
  data.features=[A,B]               further columns that the model may read
  explainer=  the model's default, none, or another such as pbone
  protocol=   default, tkg, tgb, dyglib, sig_paper
  logger=     wandb (offline unless you are logged in), csv, tensorboard, none, or a list
  optimizer=  adam, adamw, soap, sgd, rmsprop, adagrad
  scheduler=  cosine, step, plateau, one_cycle
  experiment= ready-made settings or sweeps, such as sig_paper or sweep_lambda
  trainer.fast_dev_run=true   one batch of each step, to try a setup
  trainer=ddp            one run on all GPUs
  hydra/launcher=joblib  with -m, a job on each GPU
  seed=, trainer.max_epochs=, hydra.run.dir=FOLDER, resume=FOLDER

  --cfg job           prints every option and its value
  --config-dir DIR    your own YAML files, which win over built-in ones of the same name""",
    ),
    "evaluate": Command(
        "score a saved run again, into a new folder",
        [_RUN, Option("out", "the new folder; by default one under outputs/")],
        """It takes train's protocol=, explainer=, explain=, logger= and the keys under them,
the keys under report, data.shift=, data.batch_size=, the data's paths and trainer.accelerator=.""",
    ),
    "predict": _question(
        "score the links, or forecast the readings, listed in a file",
        _QUERIES,
        Option("horizon", f"adds the chance that each pair links within it: {_LENGTH}"),
        _NEW_NODES,
        _GRAPH,
        _EVENTS,
    ),
    "explain": _question(
        "show which past events led to each prediction",
        _QUERIES,
        Option("explainer", "such as self, pbone or lrp; the run's own if omitted"),
        _VERB,
        _NEW_NODES,
        _GRAPH,
        _EVENTS,
    ),
    "counterfactual": _question(
        "find the fewest rows whose deletion would change each prediction",
        _QUERIES,
        Option("rival", "a destination to put ahead of each query's own"),
        Option("max_events", "the most rows to delete", int),
        _NEW_NODES,
        _EVENTS,
    ),
    "importance": _question(
        "rank the kinds of evidence that the model relies on",
        Option("num_events", "how many events it is measured on", int),
        _EVENTS,
    ),
    "recommend": _question(
        "list the likeliest destinations of some sources, or who will come to a destination",
        Option("src", "a source's id; give it once for each source, or as [A,B]", list),
        Option("sources", "in place of src=, a text file with an id on each line"),
        Option("dst", "in place of src=, a destination's id: lists who will come to it", list),
        Option("candidates", "a text file of the ids to choose among; by default all"),
        Option("horizon", f"orders by the chance of a link within it: {_LENGTH}"),
        Option("reasons", "true adds a column that says why, in words", bool),
        _VERB,
        _TYPE,
        _TIME,
        _K,
        _NEW_ONLY,
        _NEW_NODES,
        Option("shortlist", "scores only this many for each, picked by simple counts", int),
        Option("exhaustive", "true scores every node, even of a large graph", bool),
        _EVENTS,
    ),
    "outlook": _question(
        "list the pairs likeliest to link within a horizon, with chances and reasons",
        _HORIZON,
        _TYPE,
        _TIME,
        _K,
        _NEW_ONLY,
        _VERB,
        _EVENTS,
    ),
    "activity": _question(
        "give each node's chance of acting within a horizon, and say who is overdue",
        _HORIZON,
        Option("nodes", "an id; give it once for each node, or as [A,B]. By default all", list),
        _TYPE,
        _TIME,
        _NEW_NODES,
    ),
    "bursts": _question(
        "list the pairs and nodes with far more or fewer events than expected",
        _PERIOD,
        _TYPE,
        _TIME,
        _K,
        Option("only", "more or fewer; by default both"),
    ),
    "surprises": _question(
        "list the recent events that the model least expected",
        Option("since", "by default the rows of add=, or else the last 1,000 events"),
        _TYPE,
        _K,
        _EVENTS,
    ),
    "backtest": _question(
        "check the chances against what happened in past horizons",
        _HORIZON,
        Option("since", "when the first period starts; by default eight horizons before now"),
        _TYPE,
        Option("of", "pairs, or activity for the chances of nodes"),
        Option("k", "how many of the likeliest pairs are checked in each period", int),
        _EVENTS,
    ),
    "accuracy": Command(
        "score the model beside the simple rule on the rows added since training",
        [_RUN, _PERIOD, _TYPE, *_ADDED, _OUT, _DEVICE],
    ),
    "save": Command(
        "keep a run with its added rows as a new run folder",
        [_RUN, Option("out", "the folder", is_required=True), *_ADDED],
    ),
    "forecast": Command(
        "forecast every node's coming readings, with intervals",
        [
            _RUN,
            Option("time", "forecast from the readings up to this one; by default the last"),
            Option("level", "the share of readings that low to high should hold", float),
            Option("events", "readings to use in place of the training file", list),
            _GRAPH,
            _OUT,
            _DEVICE,
        ],
    ),
    "compare": Command(
        "make tables and figures from several runs or sweeps",
        [
            Option("out", "the folder; DIR/comparison for one sweep, else one under outputs/"),
            Option("metric", "such as auc; by default the figure that chose the checkpoints"),
        ],
        "Name the runs, or folders with runs in them: chronolens compare DIR...",
    ),
    "dashboard": Command(
        "build a W&B workspace for what runs log",
        [
            Option("project", "chronolens if omitted"),
            Option("entity", "your default entity if omitted"),
            Option("name", "the title of the saved view"),
            Option("out", "a new file for the definition, as JSON; then nothing is sent"),
        ],
        """Name the sweeps or runs whose keys get panels, or else those in outputs/ do:
chronolens dashboard DIR... It needs `wandb login` and `pip install wandb-workspaces`.""",
    ),
}
