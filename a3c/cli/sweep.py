"""`a3c sweep` runs a wandb sweep file with no server."""

import argparse
import threading
from contextlib import closing
from functools import partial
from pathlib import Path

from a3c.cli.many_runs import add_ray_arguments, check_arguments, ray_executor
from a3c.config import parse_overrides
from a3c.errors import InputError
from a3c.runtime.executor import Executor
from a3c.runtime.local.launching import exit_if_importing_main, start_fork_server
from a3c.runtime.signals import stop_on_signals
from a3c.tracking.run_folder import RunFolder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="SWEEP_FILE", type=Path, help="a wandb sweep file")
    parser.add_argument(
        "--count", type=int, metavar="N", help="trials in all (default: the file's run_cap, the whole grid, or 20)"
    )
    parser.add_argument("--seeds", type=int, default=1, metavar="N", help="score each trial by its mean over N seeds")
    parser.add_argument("--config", metavar="FILE_OR_NAME", help="the config to train, in place of the file's own")
    add_ray_arguments(parser)
    parser.epilog = (
        "Any config key can follow, as key=value; it holds for every trial. run_dir=FOLDER is the sweep's folder. "
        "To continue an interrupted sweep, repeat its command."
    )


def run(args: argparse.Namespace) -> int:
    # These import NumPy, which `--help` should not wait for.
    from a3c.sweeps.local import LocalSweep
    from a3c.sweeps.plan import load_plan
    from a3c.sweeps.state import STATE_FILE
    from a3c.sweeps.sweep_folder import default_folder
    from a3c.sweeps.terminal import print_results, show_progress, tell

    exit_if_importing_main()
    if args.count is not None and args.count < 1:
        raise InputError(f"--count must be at least 1, got {args.count}")
    check_arguments(args)
    overrides, stop = parse_overrides(args.overrides), threading.Event()
    with stop_on_signals(stop):
        chosen = {"run_dir": overrides.pop("run_dir")} if "run_dir" in overrides else {}
        plan = load_plan(args.file, args.config, overrides, args.seeds)
        config = plan.common_config.updated(chosen)
        if args.ray is None:
            start_fork_server(config)
        path = Path(config.run_dir or default_folder(plan, args.file)).expanduser()
        with (
            RunFolder.claim(str(path), "sweep", new=not (path / STATE_FILE).exists()) as folder,
            closing(ray_executor(args, config, stop) or Executor(stop)) as executor,
        ):
            sweep = LocalSweep(plan, folder.path, args.count)
            if sweep.trials:
                done = sum(trial.ended for trial in sweep.trials)
                tell(f"Continuing {folder.path}: {done} of {sweep.count} trials done")
            ending = sweep.run(executor, partial(show_progress, sweep))
        print_results(sweep)
    if ending == "stopped":
        print("Stopped. Repeat the command to continue.")
    elif ending == "reached_target":
        print(f"The target of {plan.metric.target:g} was reached.")
    sweep.require_a_score(ending)
    return 0
