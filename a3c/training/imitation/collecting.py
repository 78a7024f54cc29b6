"""Play one env, and keep its steps for the policy to learn from."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from a3c.algorithms.imitation.episodes import Episodes
from a3c.errors import NonFiniteError
from a3c.models.network import PolicyNetwork
from a3c.support.trees import Array, Tree, leaves, map_tree
from a3c.training.function_policy import FunctionPolicy
from a3c.training.playing import Agent
from a3c.vector import EnvBatch
from a3c.vector.offsets import as_stored


class Played(NamedTuple):
    episodes: Episodes
    labels: Array | None
    """[N, ...]. The actions that the teacher would have taken, if it was asked."""
    returns: list[float]
    """The returns of the episodes that were played to their end."""


def collect(
    env: EnvBatch,
    seed: int,
    agent: Agent,
    teacher: FunctionPolicy | None,
    policy: PolicyNetwork,
    steps: int,
    should_continue: Callable[[int], bool],
) -> Played:
    """Let `agent` play whole episodes of at least `steps` in all, and ask any `teacher` what it would do at each step.

    The steps are kept as `policy` takes them. `should_continue` is given the steps so far, and may cut the last episode
    short. One step is always played.
    """
    rows: list[dict[str, Tree]] = []
    finals: list[Tree] = []
    returns: list[float] = []
    (observations, masks), is_game_over, from_env = env.reset(seed), True, policy.distribution.from_env
    while True:
        if is_game_over:
            state, total = agent.initial_state(1), 0.0
            if teacher:
                teacher.initial_state(1)
        row = map_tree(np.copy, {"observations": observations, "masks": masks})
        row["labels"] = teacher and from_env(teacher.act(observations, state, masks)[0])
        actions, state = agent.act(observations, state, masks)
        row["actions"] = from_env(actions)
        step = env.step(actions)
        observations, masks, done = step.observations, step.action_masks, step.terminated | step.truncated
        rows.append(row | {"rewards": step.rewards.copy(), "terminated": step.terminated.copy(), "done": done})
        state[done], total = 0, total + float(step.rewards[0])
        if is_game_over := bool(done[0] and (step.game_over is None or step.game_over[0])):
            returns.append(total)
        is_last = (is_game_over and len(rows) >= steps) or not should_continue(len(rows))
        if done[0] or is_last:
            finals.append(map_tree(np.copy, step.final_observations if done[0] else observations))
        if is_last:
            return _played(_joined(rows), _joined(finals), returns, policy)


def _joined(rows: list[Tree]) -> Tree:
    return map_tree(lambda *arrays: np.concatenate(arrays), *rows)


def _played(steps: dict[str, Tree], finals: Tree, returns: list[float], policy: PolicyNetwork) -> Played:
    steps["done"][-1] = True
    episodes = Episodes(
        observations=as_stored(policy.spaces, steps["observations"]),
        actions=steps["actions"],
        masks=steps["masks"] if policy.spaces.masked else None,
        rewards=steps["rewards"].astype(np.float32),
        terminated=steps["terminated"],
        done=steps["done"],
        final_observations=as_stored(policy.spaces, finals),
    )
    for name, tree in (("an observation", episodes.observations), ("a reward", episodes.rewards)):
        if not all(np.isfinite(array).all() for array in leaves(tree)):
            raise NonFiniteError(f"{name} from the env is not finite, in the episodes that are played for cloning")
    return Played(episodes, steps["labels"], returns)
