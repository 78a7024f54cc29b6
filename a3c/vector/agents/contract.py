"""The rules of PettingZoo's API that training depends on. A breach would otherwise give an agent wrong rewards."""

import math
from collections.abc import Collection, Mapping
from typing import Any

from gymnasium import Space

from a3c.errors import InputError

_PARALLEL_RESULTS = "observations", "rewards", "terminations", "truncations", "infos"


class ContractError(InputError):
    """The env does not behave as PettingZoo's API says."""

    def __str__(self) -> str:
        return f"the env breaks PettingZoo's contract: {super().__str__()}"


def checked_agents(env: Any) -> dict[str, Any]:
    """Return the env's own id of each agent, by the agent's name. Each must have a fixed pair of spaces."""
    if not (possible := list(getattr(env, "possible_agents", ()))):
        raise ContractError("possible_agents must list every agent that can ever play")
    if len(ids := {str(agent): agent for agent in possible}) < len(possible):
        raise ContractError(f"possible_agents names an agent twice: {possible}")
    for method in ("observation_space", "action_space"):
        for agent in possible:
            try:
                space = getattr(env, method)(agent)
            except (AttributeError, KeyError, TypeError) as error:
                raise ContractError(f"{method}({agent!r}) raised {error!r}") from error
            if not isinstance(space, Space) or space != getattr(env, method)(agent):
                raise ContractError(f"{method}({agent!r}) must always return the same Gymnasium space")
    return ids


def checked_reset(env: Any, seed: int | None) -> Any:
    try:
        result = env.reset(seed=seed)
    except TypeError as error:
        if "seed" in str(error) or "options" in str(error):
            raise ContractError("reset must take the arguments seed and options") from error
        raise
    if not getattr(env, "agents", None):
        raise ContractError("reset must fill the list `agents`, and it is empty")
    return result


def require_dicts(result: Any, method: str) -> None:
    """Check the form of what a parallel env's `reset` or `step` returned."""
    names = _PARALLEL_RESULTS if method == "step" else ("observations", "infos")
    if not (isinstance(result, tuple) and len(result) == len(names) and all(isinstance(x, Mapping) for x in result)):
        raise ContractError(f"{method} must return {', '.join(names)}, each as a dict by agent; got {result!r:.200}")


def require_outcome(agent: Any, result: tuple[Mapping[Any, Any], ...], playing: Collection[Any]) -> None:
    """Check what a parallel env's step says of an agent that has just acted. `playing` is the env's `agents`."""
    for name, values in zip(_PARALLEL_RESULTS[1:4], result[1:4], strict=True):
        if agent not in values:
            raise ContractError(f"{agent} acted, but the {name} that step returned leave it out")
    is_done = result[2][agent] or result[3][agent]
    if is_done and agent in playing:
        raise ContractError(f"{agent} is terminated or truncated, so step must remove it from `agents`")
    if not is_done and agent not in playing:
        raise vanished(agent)


def vanished(agent: Any) -> ContractError:
    return ContractError(f"{agent} was removed from `agents` before it was shown as terminated or truncated")


def checked_reward(agent: str, reward: Any) -> float:
    try:
        number = float(reward)
    except (TypeError, ValueError):
        number = math.nan
    if not math.isfinite(number):
        raise ContractError(f"the reward of {agent} must be one finite number, and is {reward!r:.100}")
    return number


def require_accumulated(agent: Any, reported: float, paid: float) -> None:
    """Check that a turn-based env's `last` reports all that its `rewards` have paid the agent since it last acted."""
    if not math.isclose(reported, paid, rel_tol=1e-4, abs_tol=1e-5):
        raise ContractError(
            f"last() gives {agent} a reward of {reported:g}, but its `rewards` since its last move add up to {paid:g}. "
            "Each step must set the mover's _cumulative_rewards to 0, set `rewards` anew, and call "
            "_accumulate_rewards()"
        )


def remove_finished(env: Any, agent: Any) -> None:
    """Take the step without an action by which a turn-based env lets a finished agent go."""
    advice = f"step(None) must remove {agent} once it is terminated or truncated, as _was_dead_step(None) does"
    try:
        env.step(None)
    except Exception as error:
        raise ContractError(f"{advice}; it raised {error!r}") from error
    if agent in env.agents:
        raise ContractError(advice)
