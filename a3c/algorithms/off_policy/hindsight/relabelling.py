"""The learner's part of hindsight: store the workers' labels, and draw transitions that have other goals."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import flatdim

from a3c.algorithms.off_policy.hindsight.goal_effects import GoalEffects
from a3c.algorithms.off_policy.hindsight.labelling import GOALS_A_STEP, LABEL_FIELDS, NO_STEP, Labeller
from a3c.algorithms.off_policy.n_step import NStepReturns, Returns
from a3c.algorithms.off_policy.replay import ReplayBuffer, RingBuffer
from a3c.algorithms.off_policy.replay_rewards import ReplayRewards
from a3c.experience import Rollout
from a3c.support.trees import Array
from a3c.vector.spaces import Spaces, named_parts

logger = logging.getLogger("a3c")
_PATIENCE = 1000
"""The number of labels after which the user is told that none of them has changed a reward."""


class Hindsight:
    """Replaces the `share` of each batch with transitions whose goal is one that their episode went on to achieve.

    The labels lie in buffers of their own, in the order in which they came, and name their steps by the numbers of the
    rows of `replay`. So no stored row ever changes, and a checkpoint can be written while training goes on.
    """

    def __init__(
        self, spaces: Spaces, share: float, replay: ReplayBuffer, rewards: ReplayRewards, n_steps: int, gamma: float
    ) -> None:
        assert spaces.goals is not None
        self._share, self._replay, self._rewards = share, replay, rewards
        self._desired = slice(spaces.goals.desired.start, spaces.goals.desired.stop)
        self._achieved = np.array(spaces.goals.achieved)
        offsets = _offsets_by_column(spaces)
        self._shift = (offsets[self._achieved] - offsets[self._desired]).astype(np.float32)
        self.labeller = Labeller(spaces.goals.has_terminations)
        self.labels = {name: RingBuffer(len(replay.data), *spec) for name, spec in LABEL_FIELDS.items()}
        self._returns = NStepReturns(len(replay.data), n_steps, gamma)
        self._effects = GoalEffects(spaces.goals.has_terminations)
        self._unlabelled: dict[int, int] = {}
        """The row number of each step whose label has not come yet, by the step's id."""
        self.has_signal = False
        """Whether any other goal has changed a step's reward. Until then, relabelling could only mislead."""

    def add(self, rollout: Rollout) -> None:
        """Store the labels that came with `rollout`, whose transitions are the latest in the replay buffer."""
        replay, extras, labels = self._replay, rollout.extras, self.labels["label_steps"]
        if "step_ids" not in extras:  # steps that no worker collected, such as a teacher's, are only drawn as they are
            return
        new_numbers = range(replay.count - rollout.size, replay.count)
        self._unlabelled.update(zip(extras["step_ids"].ravel().tolist(), new_numbers, strict=True))
        ids, rewards, ends = (extras[name].reshape(rollout.size, -1) for name in LABEL_FIELDS)
        numbers = np.reshape([self._unlabelled.get(each, NO_STEP) for each in ids.ravel().tolist()], ids.shape)
        for each in ids[:, 0].tolist():
            self._unlabelled.pop(each, None)
        is_held = (numbers >= replay.oldest).all(1)
        numbers[~is_held] = NO_STEP
        self._returns.add(~np.roll(is_held.reshape(rollout.rewards.shape), -1, 0), labels.count)
        for buffer, values in zip(self.labels.values(), (numbers, rewards, ends), strict=True):
            buffer.extend(values)

        own, rewards, ends = numbers[is_held, 0], rewards[is_held], ends[is_held]
        real = replay.rewards(own) / self._rewards.stored_scale
        self._effects.add(real, rewards[:, 0], replay.terminated(own), ends[:, 0])
        changes = self._effects.slope * (rewards[:, 1:] - rewards[:, :1])
        self._rewards.add_alternatives(real[:, None] + changes)
        self.has_signal = self.has_signal or bool(changes.any())
        if not self.has_signal and labels.count - rollout.size < _PATIENCE <= labels.count and len(own):
            logger.warning(
                "warning: no goal has been relabelled yet, because compute_reward has given the same reward for every "
                "goal. It must read the goals that it is given, and not the env's own or info's verdict on that"
            )

    def with_achieved_goals(self, states: Array, next_states: Array) -> Array:
        """Return `states`, and then the same with the goals that they achieved, since the networks read both kinds.

        Statistics of the desired goals alone would clip the others, or hide them all if the env has only one goal.
        """
        relabelled = np.array(states)
        relabelled[:, self._desired] = next_states[:, self._achieved] + self._shift
        return np.concatenate([states, relabelled])

    def mixed_into(self, real: Returns, rng: np.random.Generator) -> Returns:
        """Return `real` with a random share of its entries replaced by relabelled transitions."""
        if not self.has_signal:
            return real
        places = np.flatnonzero(rng.random(len(real.rows)) < self._share)
        labels = self.labels["label_steps"].draw(len(places), rng)
        is_held = self.labels["label_steps"].data[labels, 0] >= self._replay.oldest
        places, labels = places[is_held], labels[is_held]
        return self.relabelled(real, places, labels, 1 + (rng.random(len(labels)) * GOALS_A_STEP).astype(np.int64))

    def relabelled(self, real: Returns, places: Array, labels: Array, slots: Array) -> Returns:
        """Put the steps of those `labels`, each with the goal in that slot of it, at those `places` of `real`."""
        replay, (steps, computed, ends) = self._replay, (buffer.data.ravel() for buffer in self.labels.values())
        chains, lengths = self._returns.chains(labels)
        own = (1 + GOALS_A_STEP) * chains  # these and the next are [n, N] entries of the flattened labels
        new = own + slots
        numbers, goal_numbers, new_rewards = steps.take(own), steps.take(new), computed.take(new)
        # A real termination stays. It was a failure under any goal, or a success, as it is with the goal it achieved.
        terminated = self._effects.ends(new_rewards, ends.take(new)) | replay.terminated(numbers)
        is_last = terminated | (numbers == goal_numbers)  # the next step's label has another goal
        is_last[-1] = True
        lengths = np.minimum(lengths, is_last.argmax(0) + 1)
        last = lengths - 1, np.arange(len(labels))

        rows, last_rows, rewards, discounts = (np.array(field) for field in real[:4])
        rows[places], last_rows[places] = numbers[0] % len(replay.data), numbers[last] % len(replay.data)
        step_rewards = self._rewards.at(numbers, self._effects.slope * (new_rewards - computed.take(own)))
        rewards[places], discounts[places] = self._returns.discounted(step_rewards, lengths)
        transitions = replay.spanning(rows, last_rows)
        goals = replay.next_states(goal_numbers[0])[:, self._achieved] + self._shift
        for states in (transitions, transitions[:, replay.input_size :]):
            states[places, self._desired] = goals
        transitions[places, -1] = ~terminated[last]
        return Returns(rows, last_rows, rewards, discounts, transitions)

    def _parts(self) -> dict[str, RingBuffer | GoalEffects]:
        return {**self.labels, "label_links": self._returns.links, "goal_effects": self._effects}

    def state_dict(self) -> dict[str, Any]:
        states = {name: part.state_dict() for name, part in self._parts().items()}
        return {**states, "goals_have_signal": self.has_signal}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Restore the labels, if the run had any. Rows that were stored without them are only drawn as they are."""
        if "goal_effects" in state:
            for name, part in self._parts().items():
                part.load_state_dict(state[name])
            self.has_signal = state["goals_have_signal"]


def _offsets_by_column(spaces: Spaces) -> Array:
    """Return what has been subtracted from each column of a state."""
    sizes = [flatdim(part) for _, part in named_parts(spaces.observation)]
    offsets = spaces.offsets or [()] * len(sizes)
    return np.concatenate([offset or np.zeros(size) for offset, size in zip(offsets, sizes, strict=True)])
