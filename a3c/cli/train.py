"""`a3c train` starts or resumes a run."""

import argparse
import threading
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from a3c.cli.config_source import named_config
from a3c.config import parse_overrides, shipped_configs
from a3c.config.loading import load_in_two_steps
from a3c.config.registry import listed_keys
from a3c.config.schema import CoreConfig
from a3c.errors import InputError
from a3c.runtime.local.forked_server import is_fresh_process
from a3c.runtime.local.launching import exit_if_importing_main, gc_frozen_imports, start_fork_server
from a3c.runtime.signals import stop_on_signals
from a3c.support.streams import only_results_on_stdout
from a3c.support.user_text import as_argument

if TYPE_CHECKING:
    from a3c.training.result import TrainResult


def add_arguments(parser: argparse.ArgumentParser) -> None:
    start = parser.add_mutually_exclusive_group()
    start.add_argument("--config", metavar="FILE_OR_NAME", help=f"a YAML file, or: {', '.join(shipped_configs())}")
    start.add_argument("--resume", metavar="RUN_DIR", help="continue this run from its last checkpoint")
    parser.add_argument("--seeds", type=int, metavar="N", help="train N runs, from `seed` on, and print their mean")
    parser.add_argument("--ray", metavar="ADDRESS", help="with --seeds: spread them over local, auto or HOST:PORT")
    parser.add_argument(
        "--parallel", type=int, metavar="N", help="with --seeds: runs at once (default: as cores allow)"
    )
    parser.add_argument("--dry-run", action="store_true", help="print each value and its origin, and train nothing")
    parser.add_argument("--json", action="store_true", help="print only the summary, as JSON")
    keys = "\n".join(f"  {key}={default}\n      {meaning}" for key, default, meaning in listed_keys())
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.epilog = (
        "Without --config, give at least env.id=ID.\n\n"
        f"Config keys, with their fixed defaults. Set them as key=value or --key=value:\n{keys.replace('%', '%%')}"
    )


def run(args: argparse.Namespace) -> int:
    exit_if_importing_main()
    overrides, stop = parse_overrides(args.overrides), threading.Event()
    if args.dry_run:
        from a3c.cli.dry_run import print_settings

        print_settings(args, overrides)
        return 0
    with stop_on_signals(stop):
        if args.seeds is not None or (args.resume and Path(args.resume, "seeds.json").expanduser().is_file()):
            from a3c.cli.seeds import train_seeds

            train_seeds(args, overrides, stop)
            return 0
        if args.ray is not None or args.parallel is not None:
            raise InputError("--ray and --parallel go with --seeds; for one run's workers, set workers.backend=ray")

        from a3c.tracking.run_folder import REPORT_FILE, RunFolder, is_complete, to_json
        from a3c.training.task import task_of

        with only_results_on_stdout(args.json):
            result = _train(args, overrides, stop)
        if args.json:
            print(to_json({"run_dir": str(result.run_dir), **result.summary}))
            return 0
        _print_summary(result.summary)
        if is_complete(result.summary):
            task_of(RunFolder(result.run_dir).read_config()).display.print_conclusion(result.summary)
        _print_against_teacher(result.summary)
        _print_against_random(result.summary)
        print(f"Run folder: {result.run_dir}")
        if (report := result.run_dir / REPORT_FILE).exists():
            print(f"Report: {report}")
        if not is_complete(result.summary):
            print(f"Continue with: a3c train --resume {as_argument(result.run_dir)}")
    return 0


def _train(args: argparse.Namespace, overrides: dict[str, Any], stop: threading.Event) -> "TrainResult":
    from a3c.sweeps.agent import AgentTrial
    from a3c.sweeps.trials import as_overrides
    from a3c.training.task import config_without_file

    trial = AgentTrial.current() if args.resume is None else None
    with gc_frozen_imports():
        if trial or args.resume is not None:
            source = args.config if trial else Path(args.resume, "config.yaml")
            with suppress(InputError):  # the trial or the resumed run reports it
                load_in_two_steps(source, overrides | as_overrides(trial.swept if trial else {}), _start_fork_server)
        else:
            config = named_config(args.config, overrides, _start_fork_server)
        from a3c.training.run import resume, train

    if trial:
        given = overrides | as_overrides(trial.swept)
        source = args.config or config_without_file({key: given.get(key) for key in ("env.id", "total_minutes")})
        return trial.run(source, overrides, None, stop)
    return train(config, stop=stop) if args.resume is None else resume(args.resume, overrides, stop=stop)


def _start_fork_server(config: CoreConfig) -> None:
    """Start the fork server as early as can be, and before any module of the user's is imported."""
    from a3c.training.task import task_class

    if is_fresh := is_fresh_process():  # the workers then inherit these modules, and need not import their own
        import_module("a3c.training.run")
        if config.task == "auto":
            task_class(config)
    start_fork_server(config, forked=is_fresh)


def _print_summary(summary: dict[str, Any]) -> None:
    from a3c.tracking.timing import shares_in_words

    reward = "no episode ended" if summary["mean_reward"] is None else f"mean reward {summary['mean_reward']:.4g}"
    reward += f", success rate {summary['success_rate']:.0%}" if "success_rate" in summary else ""
    restarts = f", {summary['worker_restarts']} worker restarts" if summary["worker_restarts"] else ""
    cause = f" by a {summary['stopped_by']}" if "stopped_by" in summary else ""
    print(
        f"{summary['status'].capitalize()}{cause}: {summary['env_steps']:,} steps in {summary['train_seconds']:.1f} s "
        f"({summary['steps_per_second']:,.0f} steps/s), {reward}{restarts}"
    )
    if "start_score" in summary:
        print(f"  the starting weights scored {summary['start_score']:.4g}")
    compiled, spent = summary["compiled"], summary["time_spent"]
    parts = "compiled: acting only" if compiled["acting"] else "not compiled"
    print("  compiled: acting and learning" if compiled["learning"] else f"  {parts}, because {compiled['reason']}")
    if summary["updates"]:
        print(f"  bottleneck: the {spent['bottleneck']}")
        for text in shares_in_words(spent):
            print(f"  time of the {text}")


def _print_against_teacher(summary: dict[str, Any]) -> None:
    from a3c.reporting.against_teacher import shortfall_in_words, teacher_figures_in_words, teacher_verdict_in_words

    if verdict := teacher_verdict_in_words(summary):
        print(f"{verdict.capitalize()}:")
    for player, figures in teacher_figures_in_words(summary).items():
        print(f"  {player}: {figures}")
    if shortfall := shortfall_in_words(summary):
        print(f"  {shortfall}")


def _print_against_random(summary: dict[str, Any]) -> None:
    from a3c.reporting.against_random import diagnoses_in_brief, figures_in_words, verdict_in_words

    if verdict := verdict_in_words(summary):
        print(f"{verdict.capitalize()}:")
    for player, figures in figures_in_words(summary).items():
        print(f"  {player}: {figures}")
    for diagnosis in diagnoses_in_brief(summary):
        print(f"  diagnosis: {diagnosis}")
