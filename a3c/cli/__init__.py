"""The command line: argument parsing and printing, nothing else.

A command is a module here with `add_arguments(parser)` and `run(args)`. Slow imports, such as torch, wait
inside `run`, so that help and errors come at once.
"""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from a3c.cli.exiting import exit_after
from a3c.errors import InputError, TrainingError
from a3c.support.streams import forgiving_output

# name: (whether it takes key=value overrides, what it does)
_COMMANDS = {
    "train": (True, "train an agent, or resume a run (the default command)"),
    "evaluate": (True, "play or backtest a trained agent"),
    "play": (True, "show a trained agent in its env's window"),
    "data": (True, "show what is read from a price file or folder"),
    "report": (False, "write the report.html of a run or a sweep"),
    "compare": (False, "compare runs, --seeds folders and sweeps"),
    "walk-forward": (True, "retrain over rolling folds and seeds, and stitch the out-of-sample results"),
    "backtest": (True, "judge a trading rule of your own, or a table of weights"),
    "predict": (True, "give each ticker's target position on the newest prices, and the orders"),
    "sweep": (True, "run a wandb sweep file locally"),
    "export": (False, "write the greedy policy as ONNX or as C"),
}
_TRAINING_COMMANDS = ("train", "walk-forward", "sweep")


def command() -> NoReturn:
    """Be the whole program, as `a3c` and `main.py` are. `main` is for a caller that carries on afterwards."""
    if "OMP_WAIT_POLICY" not in os.environ:
        # By default, torch's threads spin for milliseconds, which starves each other when other programs are busy too.
        os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    exit_after(main)


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if "WANDB_SWEEP_PARAM_PATH" in os.environ:
        from a3c.sweeps.agent import AgentTrial

        if trial := AgentTrial.current():
            words = trial.other_words(words) or ["train"]
    if not words or words[0] in ("-h", "--help"):
        print(_overview())
        return 0 if words else 2
    try:
        if words[0] in _COMMANDS:
            return _run(words[0], words[1:])
        if words[0].startswith("-") or "=" in words[0]:
            return _run("train", words)
        raise InputError(f"unknown command {words[0]!r}; the commands are {', '.join(_COMMANDS)}")
    except (InputError, TrainingError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        return 130


def _run(name: str, words: list[str]) -> int:
    takes_overrides, description = _COMMANDS[name]
    command = import_module(f"a3c.cli.{name.replace('-', '_')}")
    parser = argparse.ArgumentParser(f"a3c {name}", description=description, allow_abbrev=False)
    command.add_arguments(parser)
    if takes_overrides:
        parser.epilog = parser.epilog or "Config keys can follow, as key=value or --key=value."
    args, leftover = parser.parse_known_args(words)
    args.overrides = leftover
    if args.overrides and not takes_overrides:
        parser.error(f"unrecognized arguments: {' '.join(args.overrides)}")
    is_many_runs = name in _TRAINING_COMMANDS and args.seeds is not None and "WANDB_SWEEP_ID" not in os.environ
    if is_many_runs and os.environ.pop("WANDB_RUN_ID", ""):
        print("warning: WANDB_RUN_ID is ignored, since each of these runs needs its own id", file=sys.stderr)
    # Where the output is the result, only a reader that has had enough, such as `head`, excuses its loss.
    with forgiving_output(OSError if name in _TRAINING_COMMANDS else BrokenPipeError):
        status: int = command.run(args)
    return status


def _overview() -> str:
    commands = "\n".join(f"  {name:<14}{description}" for name, (_, description) in _COMMANDS.items())
    return (
        "usage: a3c [train] env.id=ID [key=value ...]\n"
        "       a3c [train] --config FILE_OR_NAME [key=value ...]\n"
        "       a3c COMMAND ...\n\n"
        f"commands:\n{commands}\n\n"
        "`a3c COMMAND --help` has the details; `a3c train --help` lists the shipped configs and every config key."
    )
