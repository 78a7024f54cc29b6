"""The five diagnoses: when each is made, and what it tells the user.

A sound env may have a constant reward or a single start, so most of them are made only of a run that did not learn.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from a3c.training.diagnosis.comparing import Comparison, are_equal
from a3c.training.diagnosis.effects import differs_by_a_cost, shows_no_effect
from a3c.training.diagnosis.memory import memory_evidence
from a3c.training.diagnosis.random_play import RandomPlay
from a3c.training.diagnosis.replaying import (
    OTHER_ACTIONS,
    SAME_SEEDS,
    Replayer,
    same_in_all,
    same_outcomes,
    same_states,
)
from a3c.training.diagnosis.starts import SameStart, same_start
from a3c.vector.actions import is_continuous

_FEWEST_RETURNS = 3
_CORRELATION_MARGIN = 4.0  # standard errors
_SEEDING_ADVICE = (
    "The agent can learn that one episode by heart, so its score says little about any other. In reset(), call "
    "super().reset(seed=seed) with a default of None, draw from self.np_random, and seed nothing else."
)
_STARTS = {
    SameStart.WITHOUT_A_SEED: f"Only a reset that is given a seed starts anywhere else. {_SEEDING_ADVICE}",
    SameStart.RESEEDED: f"Each reset seeds a random generator with the same number. {_SEEDING_ADVICE}",
    SameStart.LOOKS_DRAWN: (
        f"The first observation looks random, but no seed changes it or anything after it. {_SEEDING_ADVICE} "
        "If the task really has that one start, nothing is wrong."
    ),
    SameStart.BY_DESIGN: (
        "No seed changes anything, so the agent meets only what its own exploring reaches from that one start. "
        "If the start should vary, draw it from self.np_random in reset(). If not, train for longer."
    ),
}


class Finding(NamedTuple):
    kind: str
    """The diagnosis's name in `summary.json`."""
    text: str
    """Its first sentence names the fault. The others give the evidence, and say what to do."""


class RunFacts(NamedTuple):
    """What the diagnoses must know of the training."""

    returns: Sequence[float]
    """The returns of the latest training episodes."""
    may_lack_memory: bool
    """False if the policy is recurrent, or has reached its goal without being so."""


def find_faults(replayer: Replayer, comparison: Comparison, run: RunFacts) -> list[Finding]:
    """Return what is wrong with the env. A fault that only follows from another is left out."""
    sample, has_learned = replayer.sample, comparison.verdict == "better"
    if not (sample.is_telling and sample.is_finite):
        return []
    blind = _constant_observations(sample, has_learned)
    # With neither observations nor outcomes that vary, an action has nowhere to show its effect.
    may_be_idle = not has_learned and not (blind and _has_one_outcome(sample))
    idle = _idle_actions(replayer) if may_be_idle else None
    if not (blind or idle):
        idle = _merely_costly_actions(replayer)
    memory = _lack_of_memory(sample) if run.may_lack_memory and not (blind or idle) else None
    if comparison.verdict == "level" and not (blind or idle or memory):
        idle = _seemingly_idle_actions(replayer)
    flat = None if has_learned or idle else _constant_reward(sample, comparison, run.returns)
    findings = [finding for finding in (flat, blind, idle, memory) if finding]
    is_unexplained = comparison.verdict in ("level", "worse") and not findings
    if not blind and (start := same_start(replayer, may_be_by_design=is_unexplained)):
        findings.append(Finding("same_starts", f"The episodes all start alike. {_STARTS[start]}"))
    return findings


def _has_one_outcome(sample: RandomPlay) -> bool:
    """The returns decide where there are some, since a constant reward still pays for a long or a short episode."""
    return are_equal(sample.returns if len(sample.returns) > 1 else sample.rewards)


def _constant_reward(sample: RandomPlay, comparison: Comparison, training_returns: Sequence[float]) -> Finding | None:
    returns, agent = [*sample.returns, *training_returns], comparison.agent
    if not (_has_one_outcome(sample) and are_equal(returns)) or 0 < len(returns) < _FEWEST_RETURNS:
        return None
    if agent and not are_equal([agent.mean, comparison.random.mean]):
        return None
    facts = []
    if are_equal(sample.rewards):
        facts.append(f"it was {sample.rewards[0]:.4g} at each of {sample.steps:,} random steps")
    if returns:
        facts.append(f"every episode returned {returns[0]:.4g}, in random play and in the latest training")
    return Finding(
        "constant_reward",
        f"The reward never changes. {', and '.join(facts).capitalize()}, so no behaviour looks better than another. "
        "Check the reward that step() returns. If it comes only at a goal, the agent does not get there: reward "
        "progress towards the goal, start some episodes near it, give a teacher as imitation.policy, or train for "
        "longer.",
    )


def _constant_observations(sample: RandomPlay, has_learned: bool) -> Finding | None:
    within_episodes = np.diff(sample.checksums)[~sample.ended]
    if len(set(sample.checksums)) == 1:
        fault = f"The observations never change. They were the same at each of {sample.steps:,} random steps"
    elif len(within_episodes) > sample.steps / 2 and not within_episodes.any():
        fault = f"The observations never change within an episode. None did in {sample.steps:,} random steps"
    else:
        return None
    advice = "Check that step() builds its observation from the new state, and that no wrapper or dtype flattens it"
    if _is_like_a_bandit(sample):
        if has_learned:
            return None
        advice += ". If the env is a bandit, with nothing to show, then no arm was found to be clearly the best"
    return Finding("constant_observations", f"{fault}, so the agent acts blind. {advice}.")


def _is_like_a_bandit(sample: RandomPlay) -> bool:
    """A bandit has no state to show: its episodes are of one length, and no reward says anything about the next."""
    if not are_equal(sample.lengths) or are_equal(sample.rewards):
        return False
    centred = sample.rewards - sample.rewards.mean()
    return bool(abs(centred[1:] @ centred[:-1]) < _CORRELATION_MARGIN * (centred @ centred) / math.sqrt(sample.steps))


def _idle_actions(replayer: Replayer) -> Finding | None:
    sample = replayer.sample
    # Where random play has a single outcome, as under a sparse reward, only the observations can show an effect.
    replay = replayer.repeated(OTHER_ACTIONS, same_in_all if _has_one_outcome(sample) else same_outcomes)
    if replay is None:
        return None
    evidence = f"From the same seed, two different series of {replay.steps:,} random actions gave the same"
    if same_in_all(sample, replay):
        text = f". {evidence} observations and rewards. Check that step() applies its action, at a scale that matters."
    else:
        text = (
            f" on the reward. {evidence} rewards. Check that step() computes the reward from the new state. If only a "
            "goal pays for the actions, random play does not get there: reward progress, or start nearer to it."
        )
    return Finding("idle_actions", f"The actions have no effect{text}")


def _merely_costly_actions(replayer: Replayer) -> Finding | None:
    """An agent that learns to keep still saves the cost and beats a random policy, so this holds for any verdict."""
    if not is_continuous(replayer.env.action_space) or not (replay := replayer.repeated(OTHER_ACTIONS, same_states)):
        return None
    if not differs_by_a_cost(replayer.sample, replay):
        return None
    return Finding(
        "idle_actions",
        f"The actions have no effect but their cost. From the same seed, two different series of {replay.steps:,} "
        "random actions gave the same observations, and rewards that differ only by a cost of the action's size. The "
        "agent can only learn to do nothing. Check that step() applies its action, at a scale that matters.",
    )


def _seemingly_idle_actions(replayer: Replayer) -> Finding | None:
    sample = replayer.sample
    if not shows_no_effect(sample) or replayer.repeated(SAME_SEEDS, same_in_all):
        return None
    return Finding(
        "idle_actions",
        f"The actions seem to have no effect. In {sample.steps:,} random steps, they predicted neither the next "
        "observations nor the rewards. Check that step() applies its action, at a scale that matters. If the env drew "
        "only from self.np_random, a replay could tell for certain.",
    )


def _lack_of_memory(sample: RandomPlay) -> Finding | None:
    if (evidence := memory_evidence(sample)) is None:
        return None
    return Finding(
        "needs_memory",
        f"The task needs memory, and the policy has none. In random play, {evidence}. Train with algo=ppo and "
        "model.recurrent=lstm, or add what is missing to the observation, such as velocities or earlier frames.",
    )
