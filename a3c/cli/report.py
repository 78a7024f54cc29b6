"""Write a run's report.html again."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run_dir", type=Path, help="a run folder, one of its evaluations, or a walk-forward folder")


def run(args: argparse.Namespace) -> int:
    from a3c.reporting import write_report

    print(write_report(args.run_dir))
    return 0
