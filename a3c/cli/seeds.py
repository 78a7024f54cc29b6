"""`a3c train --seeds N` trains one config on several seeds, and prints their mean."""

import argparse
import sys
import threading
from collections.abc import Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from a3c.cli.config_source import named_config
from a3c.cli.many_runs import check_arguments, ray_executor
from a3c.config import Config
from a3c.errors import InputError, TrainingError
from a3c.reporting.against_random import verdict_in_words
from a3c.reporting.against_teacher import teacher_verdict_in_words
from a3c.runtime.local.executor import ProcessExecutor
from a3c.support.streams import only_results_on_stdout
from a3c.support.user_text import as_argument, printable
from a3c.sweeps.agent import AgentTrial
from a3c.sweeps.seeds import Seeds, Summary, read_plan
from a3c.tracking.run_folder import REPORT_FILE, RunFolder, to_json
from a3c.training.task import task_of


def train_seeds(args: argparse.Namespace, overrides: Mapping[str, Any], stop: threading.Event) -> None:
    config, count = _plan(args, overrides)
    is_new = config.run_dir is None or read_plan(Path(config.run_dir).expanduser()) is None
    with only_results_on_stdout(args.json), RunFolder.claim(config.run_dir, "seeds", new=is_new) as folder:
        seeds = Seeds(config, count, folder.path, may_change=args.resume is not None)
        on_ray = ray_executor(args, seeds.config, stop)
        with closing(on_ray or ProcessExecutor(stop, seeds.config, folder.path, args.parallel)) as executor:
            print(f"Training {count} seeds in {folder.path}", file=sys.stderr, flush=True)
            seeds.run(executor, partial(_print_run, seeds))
    result = seeds.result()
    if args.json:
        print(to_json({"run_dir": str(folder.path), **result}))
    else:
        _print_means(seeds, result["means"])
        print(f"Folder: {folder.path}")
        print(f"Each seed has its own {REPORT_FILE}. For the mean curve: a3c compare {as_argument(folder.path)}")
        if result["status"] != "finished":
            print(f"Continue with: a3c train --resume {as_argument(folder.path)}")
    if failed := [str(run["seed"]) for run in result["runs"] if run["status"] == "failed"]:
        raise TrainingError(f"these seeds failed, and are not in the mean: {', '.join(failed)}")


def _plan(args: argparse.Namespace, overrides: Mapping[str, Any]) -> tuple[Config, int]:
    check_arguments(args, parallel_needs_ray=False)
    if AgentTrial.current():
        raise InputError("--seeds: a wandb agent's trial is one run; sweep over `seed`, or use `a3c sweep --seeds`")
    if args.resume is None:
        return named_config(args.config, overrides), args.seeds
    if (plan := read_plan(Path(args.resume).expanduser())) is None:
        raise InputError(f"--seeds: {args.resume} was not begun with it, so resume it without")
    if refused := [key for key in ("run_dir", "seed") if key in overrides]:
        raise InputError(f"{refused[0]} cannot change when seeds are resumed; a larger --seeds adds more")
    return plan.config.updated({**overrides, "run_dir": args.resume}), args.seeds or plan.seeds


def _print_run(seeds: Seeds, seed: int, summary: Summary) -> None:
    if "env_steps" not in summary:
        lines = f"Seed {seed}: {summary['status']}: {summary['error']}".split("\n")
        print("\n".join(map(printable, lines)), flush=True)
        return
    labels = task_of(seeds.config).display.headline_values
    figures = "".join(f", {labels[key]} {value:.4g}" for key, value in seeds.headline(summary).items())
    figures += "".join(f", {each}" for each in (verdict_in_words(summary), teacher_verdict_in_words(summary)) if each)
    print(f"Seed {seed}: {summary['status']} after {summary['env_steps']:,} steps{figures}", flush=True)


def _print_means(seeds: Seeds, means: Mapping[str, Any]) -> None:
    for key, figure in means.items():
        labels = task_of(seeds.config).display.headline_values
        interval = figure["interval"] and "95% interval {:.4g} to {:.4g}".format(*figure["interval"])
        print(
            f"Mean {labels[key]} over {figure['seeds']} of {len(seeds.seeds)} seeds: "
            f"{figure['mean']:.4g} ({interval or 'too few for an interval'})"
        )
