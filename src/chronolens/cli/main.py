"""The command line. It imports torch only after the arguments have been understood."""

import argparse
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from chronolens.cli import answers
from chronolens.errors import ChronolensError

# name: (the function that takes the remaining arguments, a summary, help)
COMMANDS = {
    "train": (
        "chronolens.cli.train:main",
        "train a model, then test and explain it",
        """usage: chronolens train [-m] [KEY=VALUE ...]

  chronolens train                                  generated data; needs no download
  chronolens train data=events data.path=my.csv     your own table of events
  chronolens train model=sig data=uci               a published method on public data
  chronolens train -m data=uci seed=0,1,2           a sweep

  model=      sig_plus, tally, sig, graphmixer, tgat, tgn, rule, edgebank, dida, gcn_gru
  data=       events, jodie, dyglib, tgb, snapshots, signals (with data.path=FILE);
              planted, noise, hawkes, shortcut, planted_signal (generated);
              or a public set such as uci
  data.src= data.dst= data.time=    columns, by name or by position from 0
  data.features=[A,B]               further columns that the model may read
  explainer=  the model's default, none, or another such as pbone
  protocol=   default, tgb, dyglib, sig_paper
  logger=     wandb (offline unless you are logged in), csv, tensorboard, none, or a list
  optimizer=  adam, adamw, sgd, rmsprop, adagrad
  scheduler=  cosine, step, plateau, one_cycle
  experiment= ready-made settings or sweeps, such as sig_paper or [sig_paper,sweep_lambda]
  trainer.fast_dev_run=true   one batch of each step, to try a setup
  trainer=ddp            one run on all GPUs
  hydra/launcher=joblib  with -m, a job on each GPU
  seed=, trainer.max_epochs=, hydra.run.dir=FOLDER, resume=FOLDER

  --cfg job           prints every option and its value
  --config-dir DIR    adds your own YAML files""",
    ),
    **answers.COMMANDS,
    "compare": (
        "chronolens.sweep.compare:main",
        "make tables and figures from several runs or sweeps",
        """usage: chronolens compare DIR... [out=DIR] [metric=NAME]

  DIR       a run's folder, or any folder with runs in it
  out=      where the CSV, Markdown, LaTeX, PNG and PDF files go; by default
            DIR/comparison for one sweep, and else a new folder under outputs/
  metric=   what is chosen on validation and compared on test, such as auc or
            historical/ap; by default ap for links and mae for signals""",
    ),
    "dashboard": (
        "chronolens.cli.dashboard:main",
        "build a W&B workspace for what runs log",
        """usage: chronolens dashboard [project=NAME] [entity=NAME] [name=TITLE] [out=FILE]

  project=  chronolens if omitted
  entity=   your default entity if omitted
  name=     the title of the saved view
  out=      a new file for the definition, as JSON; then nothing is sent

It needs `wandb login`, unless out= is given, and pip install wandb-workspaces.""",
    ),
}


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    parser = argparse.ArgumentParser(
        prog="chronolens",
        description="Predicts links and signals on graphs that change over time, and says why.",
        epilog="Start with: chronolens train --help",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (_, summary, _) in COMMANDS.items():
        commands.add_parser(name, help=summary)
    target, summary, manual = COMMANDS[parser.parse_args(arguments[:1] or ["--help"]).command]
    if {"-h", "--help"} & set(arguments):
        print(f"{summary.capitalize()}.\n\n{manual}")
        return

    module, function = target.split(":")
    try:
        getattr(import_module(module), function)(arguments[1:])
    except ChronolensError as error:
        from chronolens.io.terminal import say

        say(f"Error: {error}", error=True)
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
