"""`a3c play` shows an agent in its env's window."""

import argparse
from contextlib import suppress

from a3c.cli.evaluate import add_episode_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_episode_arguments(parser, 5)
    parser.epilog = "The env.* config keys can follow, as key=value. To stop, close the window or press Ctrl-C."


def run(args: argparse.Namespace) -> int:
    from a3c.config import parse_overrides
    from a3c.training.evaluation import evaluate_by_task
    from a3c.training.task import EvaluationRequest
    from a3c.training.window import WindowClosedError

    request = EvaluationRequest(args.episodes, args.seed, None, None, None, args.max_steps, window=True)
    with suppress(WindowClosedError):
        task, result = evaluate_by_task(args.run_dir, request, args.greedy, parse_overrides(args.overrides))
        task.display.print_evaluation(result)
    return 0
