"""Write a run's report.html again."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run_dir", type=Path, help="a run folder, one of its evaluations, or a walk-forward folder")


def run(args: argparse.Namespace) -> int:
    from a3c.tracking import RunFolder
    from a3c.training.task import task_of

    folder = args.run_dir.expanduser()
    run = RunFolder.holding(folder)
    print(task_of(run.read_config(needs=())).write_report(run.path, folder))
    return 0
