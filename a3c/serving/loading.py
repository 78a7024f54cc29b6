"""Load a run's policy, set to act greedily or by sampling as it did when the run scored it."""

import logging
import os
from pathlib import Path
from typing import Any

from a3c.policy import Policy, stored_policy, way_of_acting
from a3c.serving.agents import network_of_agent
from a3c.tracking.checkpoints import config_in, load_for_acting
from a3c.training.task import task_of
from a3c.vector.agents.roster import ROSTER_ENTRY

logger = logging.getLogger("a3c")


def policy_in_use(
    source: Path, greedy: bool | None, seed: int | None = None, agent: Any = None
) -> tuple[Policy, dict[str, Any]]:
    """Return the policy in `source`, and its checkpoint.

    A run folder gives the policy that the run tested, which for trading may be a baseline. A checkpoint file always
    gives its own weights.
    """
    path, checkpoint = load_for_acting(source)
    policy = stored_policy(path, checkpoint, greedy, seed)
    if agent is not None or ROSTER_ENTRY in checkpoint:
        policy = policy.with_network(network_of_agent(policy.network, checkpoint, source, agent), seed)
    if not source.is_dir():
        return policy, checkpoint
    serving = task_of(config_in(checkpoint, ())).serving
    for caveat in serving.caveats(source):
        logger.warning("warning: %s", caveat)
    if stand_in := serving.stand_in(source, policy.network):
        network, reason = stand_in
        logger.warning("%s, and so does this policy; for the trained agent, name %s", reason, path)
        policy = policy.with_network(network, seed)
    return policy, checkpoint


def load_policy(
    run_dir: str | os.PathLike[str], *, greedy: bool | None = None, seed: int | None = None, agent: Any = None
) -> Policy:
    """Load a trained agent as a `Policy`. It needs no env.

    Args:
        run_dir: A run folder, whose `best.pt` or else `last.pt` is loaded, or a checkpoint file.
        greedy: True for the most likely actions, and False for sampled ones. None takes whichever scored better in the
            run.
        seed: The seed of the sampled actions.
        agent: For a PettingZoo env, the agent to play. It may be left out where all agents share one policy.
    """
    policy, checkpoint = policy_in_use(Path(run_dir).expanduser(), greedy, seed, agent)
    if greedy is None:
        level = logging.INFO if policy.greedy else logging.WARNING
        logger.log(level, "the policy in %s takes %s", run_dir, way_of_acting(checkpoint, None)[1])
    return policy
