"""`a3c train`."""

import argparse
import shlex
import threading
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from a3c.cli.streams import only_results_on_stdout
from a3c.config import load_config, parse_overrides, shipped_configs
from a3c.config.reference import key_reference
from a3c.errors import InputError
from a3c.runtime.local.launching import exit_if_importing_main, lasting_imports, warm_up
from a3c.runtime.signals import stop_on_signals

if TYPE_CHECKING:
    from a3c.training import TrainResult


def add_arguments(parser: argparse.ArgumentParser) -> None:
    start = parser.add_mutually_exclusive_group(required=True)
    start.add_argument("--config", metavar="FILE_OR_NAME", help=f"a YAML file, or: {', '.join(shipped_configs())}")
    start.add_argument("--resume", metavar="RUN_DIR", help="continue this run from its last checkpoint")
    parser.add_argument("--json", action="store_true", help="print only the summary, as JSON")
    keys = "\n".join(f"  {key}={default}\n      {meaning}" for key, default, meaning in key_reference())
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.epilog = f"Config keys, with their defaults. Set them as key=value or --key=value:\n{keys}".replace(
        "%", "%%"
    )


def run(args: argparse.Namespace) -> int:
    exit_if_importing_main()
    overrides, stop = parse_overrides(args.overrides), threading.Event()
    with stop_on_signals(stop):
        from a3c.tracking.run_folder import RunFolder, to_json

        with only_results_on_stdout(args.json):
            result = _train(args, overrides, stop)
        if args.json:
            print(to_json({"run_dir": str(result.run_dir), **result.summary}))
            return 0
        _print_summary(result.summary)
        if RunFolder(result.run_dir).read_config().is_trading and result.status != "stopped":
            from a3c.trading.terminal import print_result

            print_result(result.summary)
        print(f"Run folder: {result.run_dir}")
        if result.status == "stopped":
            print(f"Continue with: a3c train --resume {shlex.quote(str(result.run_dir))}")
    return 0


def _train(args: argparse.Namespace, overrides: dict[str, Any], stop: threading.Event) -> "TrainResult":
    from a3c.sweeps.agent import AgentTrial
    from a3c.tracking.run_folder import RunFolder

    if args.resume is None and (trial := AgentTrial.current()):
        with suppress(InputError):  # the trial reports it, to wandb too
            warm_up(trial.config(args.config, overrides))
        return trial.run(args.config, overrides, None, stop)
    base = load_config(args.config, overrides) if args.resume is None else RunFolder(args.resume).read_config()
    config = base.updated(overrides)
    warm_up(config)
    with lasting_imports():
        from a3c.training import resume, train

    return train(config, stop=stop) if args.resume is None else resume(args.resume, overrides, stop=stop)


def _print_summary(summary: dict[str, Any]) -> None:
    reward = "no episode ended" if summary["mean_reward"] is None else f"mean reward {summary['mean_reward']:.4g}"
    restarts = f", {summary['worker_restarts']} worker restarts" if summary["worker_restarts"] else ""
    print(
        f"{summary['status'].capitalize()}: {summary['env_steps']:,} steps in {summary['train_seconds']:.1f} s "
        f"({summary['steps_per_second']:,.0f} steps/s), {reward}{restarts}"
    )
    compiled, spent = summary["compiled"], summary["time_spent"]
    parts = "compiled: acting only" if compiled["acting"] else "not compiled"
    print("  compiled: acting and learning" if compiled["learning"] else f"  {parts}, because {compiled['reason']}")
    if summary["updates"]:
        for side in ("workers", "learner"):
            shares = ", ".join(f"{name} {share:.0%}" for name, share in spent[side].items() if share)
            print(f"  {side}: {shares}{' (the bottleneck)' if side == spent['bottleneck'] else ''}")
