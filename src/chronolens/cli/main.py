"""The command line. It imports torch only after the arguments have been understood."""

import argparse
import csv
import signal
import sys
from collections.abc import Sequence
from typing import Any

from chronolens.cli.commands import COMMANDS, Option
from chronolens.errors import ChronolensError, ConfigError, require

_FLAGS = {"true": True, "false": False}


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    parser = argparse.ArgumentParser(
        prog="chronolens",
        description="Predicts links and signals on graphs that change over time, and says why.",
        epilog="Start with: chronolens train --help",
    )
    choices = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        choices.add_parser(name, help=command.summary)
    name = parser.parse_args(arguments[:1] or ["--help"]).command
    if {"-h", "--help"} & set(arguments):
        print(COMMANDS[name].manual(name))
        return

    try:
        _run(name, arguments[1:])
    except ChronolensError as error:
        from chronolens.io.terminal import say

        say(f"Error: {error}", error=True)
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def _run(name: str, arguments: list[str]) -> None:
    if name == "train":
        from chronolens.cli.train import train_command

        train_command(arguments)
    elif name in ("evaluate", "compare", "dashboard"):
        from chronolens.cli import folders

        arguments = [it.replace("hydra.run.dir=", "out=", 1) for it in arguments]
        values, others = _parse(arguments, COMMANDS[name].options)
        getattr(folders, name)(*others, **values)
    else:
        values, others = _parse(arguments, COMMANDS[name].options)
        from chronolens.cli.answers import answer

        answer(name, values, others)


def _parse(arguments: list[str], options: list[Option]) -> tuple[dict[str, Any], list[str]]:
    """The values of `options`, and the other arguments."""
    known = {option.name: option for option in options}
    values: dict[str, Any] = {}
    others = []
    for argument in arguments:
        name, _, text = argument.partition("=")
        is_bracketed = len(text) > 2 and text.startswith("[") and text.endswith("]")
        if not (text and name in known):
            others.append(argument)
        elif known[name].kind is list and is_bracketed:
            items = next(csv.reader([text[1:-1]], skipinitialspace=True))
            values.setdefault(name, []).extend(items)
        elif known[name].kind is list:
            values.setdefault(name, []).append(_unquoted(text))
        else:
            require(name not in values, f"{name}= is given twice")
            values[name] = _typed(known[name], _unquoted(text))
    for option in options:
        is_missing = option.is_required and option.name not in values
        require(not is_missing, f"{option.name}=... is missing: see --help")
    return values, others


def _unquoted(text: str) -> str:
    """A value may stand in quotes, as for `train`."""
    is_quoted = len(text) > 2 and text[0] == text[-1] and text[0] in "'\""
    return text[1:-1] if is_quoted else text


def _typed(option: Option, text: str) -> Any:
    try:
        return _FLAGS[text.lower()] if option.kind is bool else option.kind(text)
    except (KeyError, ValueError):
        wanted = {bool: "true or false", int: "a whole number", float: "a number"}[option.kind]
        raise ConfigError(f"{option.name} must be {wanted}, not '{text}'") from None
