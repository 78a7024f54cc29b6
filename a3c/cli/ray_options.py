"""The options with which `sweep` and `walk-forward` spread their runs over Ray."""

import argparse

from a3c.errors import InputError


def add_ray_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--ray", metavar="ADDRESS", help="spread the runs over Ray: local, auto or HOST:PORT")
    parser.add_argument(
        "--parallel", type=int, metavar="N", help="with --ray: runs at once (default: as many as there are CPUs for)"
    )


def check_ray_arguments(args: argparse.Namespace) -> None:
    if args.parallel is not None and args.ray is None:
        raise InputError("--parallel needs --ray; to use this machine's cores, add --ray local")
    if args.parallel is not None and args.parallel < 1:
        raise InputError(f"--parallel must be at least 1, got {args.parallel}")
