"""Choose the actions of a rollout, in torch and NumPy. `bindings/acting.py` has the compiled form."""

import numpy as np

from a3c.models.held_noise import HeldNoise
from a3c.models.network import ArrayForward, PolicyNetwork
from a3c.models.precision import wide_layers
from a3c.support.trees import take
from a3c.vector.actions import ActionRows
from a3c.vector.step_buffer import StepBuffer


class Actor:
    """Samples actions for the observations in `buffer`, and records them with their log-probabilities."""

    def __init__(self, policy: PolicyNetwork, buffer: StepBuffer, rng: np.random.Generator) -> None:
        self.policy, self.buffer, self.rng = policy, buffer, rng
        self.forward: ArrayForward = policy.array_forward
        steps, width = buffer.rewards.shape
        spec = policy.distribution.action_spec
        self.actions = np.zeros((steps, width, *spec.shape), spec.dtype)
        self.log_probs = np.zeros((steps, width), np.float32)
        self.state = policy.initial_state(width)
        self._held_noise, self._holds_noise = HeldNoise(buffer, rng), False
        self._wide_layers, self._action_rows = wide_layers(policy), ActionRows(policy.spaces.action)

    def act(self, row: int) -> None:
        """Act on that row's observations: record the actions, set `buffer.env_actions`, and advance the state."""
        buffer, distribution = self.buffer, self.policy.distribution
        if row == 0:
            self._hold_weights(True)
            self._holds_noise = self._held_noise.begin_rollout(self.policy.longest_hold())
        outputs, self.state[:] = self.forward(take(buffer.observations, row), self.state)
        if row == len(self.actions) - 1:
            self._hold_weights(False)
        noise = distribution.noise(len(outputs), self.rng)
        if self._holds_noise:
            self._held_noise.apply(noise, row)
        actions, self.log_probs[row] = distribution.from_noise(outputs, take(buffer.action_masks, row), noise)
        self.actions[row], buffer.env_actions[...] = actions, self._action_rows.pack(distribution.to_env(actions))

    def _hold_weights(self, is_held: bool) -> None:
        """A worker gets new weights only between rollouts."""
        for layer in self._wide_layers:
            layer.hold_weights(is_held)
