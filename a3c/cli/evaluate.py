"""`a3c evaluate` plays or backtests a trained agent."""

import argparse

from a3c.support.streams import only_results_on_stdout


def add_episode_arguments(parser: argparse.ArgumentParser, episodes: int) -> None:
    """Add the arguments that `play` has too. `episodes` is the default number."""
    agents = "a run folder, one of its checkpoints, or module:function with env.id=ID"
    parser.add_argument("run_dir", metavar="RUN_DIR", help=agents)
    parser.add_argument(
        "--episodes", type=int, default=episodes, metavar="N", help=f"episodes to play (default {episodes})"
    )
    parser.add_argument("--max-steps", type=int, metavar="N", help="cut longer episodes short (default 100,000)")
    acting = parser.add_mutually_exclusive_group()
    acting.add_argument("--greedy", action="store_const", const=True, help="take the most likely actions")
    acting.add_argument(
        "--sample", dest="greedy", action="store_const", const=False, help="draw them (default: what scored better)"
    )
    parser.add_argument("--seed", type=int, default=0, help="seeds the envs and the sampling (default 0)")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_episode_arguments(parser, 20)
    parser.add_argument("--video", metavar="FILE", help="record the first episode as .mp4 or .gif")
    parser.add_argument("--data", metavar="PATH", help="trading: backtest on these prices instead of the test dates")
    parser.add_argument("--opponent", metavar="WHO", help="many agents: random, module:function, or another run")
    parser.add_argument("--json", action="store_true", help="print only JSON")
    parser.epilog = "The env.* and data.* config keys can follow, as key=value; so can trading's costs and benchmark."


def run(args: argparse.Namespace) -> int:
    from a3c.config import parse_overrides
    from a3c.tracking.run_folder import to_json
    from a3c.training.evaluation import evaluate_by_task
    from a3c.training.task import EvaluationRequest

    request = EvaluationRequest(
        args.episodes, args.seed, None, args.video, args.data, args.max_steps, opponent=args.opponent
    )
    with only_results_on_stdout(args.json):
        task, result = evaluate_by_task(args.run_dir, request, args.greedy, parse_overrides(args.overrides))
    if args.json:
        print(to_json(result))
        return 0
    if "checkpoint" in result:
        print(f"{result['checkpoint']}, trained for {result['env_steps']:,} steps, with {result['acting']}")
    task.display.print_evaluation(result)
    return 0
