"""`a3c evaluate`."""

import argparse

from a3c.cli.streams import only_results_on_stdout


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run_dir", metavar="RUN_DIR", help="a run folder, or one of its checkpoints")
    parser.add_argument("--episodes", type=int, default=20, metavar="N", help="episodes to play (default 20)")
    parser.add_argument("--sample", action="store_true", help="sample actions instead of taking the greedy one")
    parser.add_argument("--seed", type=int, default=0, help="seeds the envs and the sampling (default 0)")
    parser.add_argument("--video", metavar="FILE", help="record the first episode as .mp4 or .gif")
    parser.add_argument("--data", metavar="PATH", help="trading: backtest on these prices instead of the test dates")
    parser.add_argument("--json", action="store_true", help="print only JSON")
    parser.epilog = "The env.* and data.* config keys can follow, as key=value."


def run(args: argparse.Namespace) -> int:
    from a3c.config import parse_overrides
    from a3c.tracking.run_folder import to_json
    from a3c.training.evaluation import MAX_EPISODE_STEPS, evaluate

    with only_results_on_stdout(args.json):
        result = evaluate(
            args.run_dir,
            episodes=args.episodes,
            greedy=not args.sample,
            seed=args.seed,
            video=args.video,
            data=args.data,
            overrides=parse_overrides(args.overrides),
        )
    if args.json:
        print(to_json(result))
        return 0
    actions = "greedy" if result["greedy"] else "sampled"
    print(f"{result['checkpoint']}, trained for {result['env_steps']:,} steps, with {actions} actions")
    if "rewards" not in result:
        from a3c.trading.terminal import print_result

        print_result(result)
        return 0
    print(
        f"Mean reward {result['mean_reward']:.6g} (standard deviation {result['std_reward']:.3g}) "
        f"over {result['episodes']} episodes of {result['mean_length']:.0f} steps on average"
    )
    if result["cut_short"]:
        print(f"{result['cut_short']} episodes had not ended after {MAX_EPISODE_STEPS:,} steps, and were cut short")
    return 0
