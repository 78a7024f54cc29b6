"""Play a trained agent and report its returns."""

import os
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from a3c.config import Config
from a3c.errors import InputError
from a3c.policy import Policy, policy_of, rebuild_network
from a3c.tracking.checkpoints import load_for_acting
from a3c.trees import Array
from a3c.vector import EnvBatch, EnvFactory, env_source
from a3c.vector.spaces import observation_spec
from a3c.video import VideoWriter

_ENVS_AT_ONCE = 32
MAX_EPISODE_STEPS = 100_000  # a greedy policy can loop for ever in an env that has no time limit


def evaluate(
    run_dir: str | os.PathLike[str],
    *,
    episodes: int = 20,
    greedy: bool = True,
    seed: int = 0,
    env: EnvFactory | None = None,
    video: str | os.PathLike[str] | None = None,
    data: str | os.PathLike[str] | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Evaluate a run folder's best checkpoint, or a checkpoint file. `env` is the factory that `train()` was given.

    `video` records the first episode. A trading run is backtested instead, on its test dates or the prices in `data`.
    `overrides` may change the `env.*` and `data.*` keys.
    """
    if refused := [
        key for key in overrides or {} if key.partition(".")[0] not in ("env", "data") or key == "data.path"
    ]:
        raise InputError(f"{refused[0]}: evaluation takes only env.* and data.* keys, and other prices as --data")
    if episodes < 1 or not 0 <= seed < 2**30:
        raise InputError(f"episodes must be at least 1 and seed within 0..2**30, got {episodes} and {seed}")
    path, checkpoint = load_for_acting(Path(run_dir).expanduser())
    config, network = rebuild_network(path, checkpoint)
    config = config.updated(overrides or {})
    policy = policy_of(config, network, greedy=greedy, seed=seed)
    header = {"checkpoint": str(path), "env_steps": checkpoint["env_steps"], "greedy": greedy}
    if config.is_trading:
        if video is not None:
            raise InputError("a trading run has no video; its report.html shows the positions over the prices")
        return header | _backtest(config, policy, path.parent.parent, data)
    if data is not None:
        raise InputError("--data is for trading runs, and this is not one")

    played: list[Array] = []
    spaces, _ = env_source(config.env, env).probe()
    if (observation_spec(spaces.observation), spaces.action) != (
        observation_spec(network.spaces.observation),
        network.spaces.action,
    ):
        raise InputError(f"{path} does not fit the env: it was trained on {network.spaces}, and the env has {spaces}")
    if video is not None:
        source = env_source(config.env, env, render=True)
        source.probe()
        with closing(VideoWriter(Path(video))) as writer, closing(source.open(1)) as envs:
            played.append(play(policy, envs, seed, lambda: writer.add(envs.render())))
    for first in range(len(played), episodes, _ENVS_AT_ONCE):
        with closing(env_source(config.env, env).open(min(_ENVS_AT_ONCE, episodes - first))) as envs:
            played.append(play(policy, envs, seed + first))
    rewards, lengths = np.concatenate(played, axis=1)
    return header | {
        "episodes": episodes,
        "mean_reward": float(rewards.mean()),
        "std_reward": float(rewards.std()),
        "mean_length": float(lengths.mean()),
        "cut_short": int((lengths >= MAX_EPISODE_STEPS).sum()),
        "rewards": rewards.tolist(),
    }


def play(policy: Policy, envs: EnvBatch, seed: int, before_step: Callable[[], None] = lambda: None) -> Array:
    """[2, B]: the return and length of each env's first episode. Taking the first to end would favour short ones."""
    observations, masks = envs.reset(seed)
    state = policy.initial_state(envs.count)
    totals, playing = np.zeros((2, envs.count)), np.ones(envs.count, np.bool_)
    for _ in range(MAX_EPISODE_STEPS):
        before_step()
        actions, state = policy.act(observations, state, masks)
        step = envs.step(actions)
        observations, masks = step.observations, step.action_masks
        totals[0, playing] += step.rewards[playing]
        totals[1] += playing
        done = step.terminated | step.truncated
        state[done] = 0
        playing &= ~(done if step.game_over is None else step.game_over)
        if not playing.any():
            break
    return totals


def _backtest(config: Config, policy: Policy, run_dir: Path, data: str | os.PathLike[str] | None) -> dict[str, Any]:
    from a3c.reporting import write_report
    from a3c.trading.trained_agent import evaluate_agent

    result = evaluate_agent(config, policy, run_dir, None if data is None else os.fspath(data))
    if result["output_dir"]:
        write_report(Path(result["output_dir"]))
    return result
