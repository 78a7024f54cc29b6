"""Compute a policy's outputs, and draw its actions, through the kernels."""

import threading

import numpy as np

from a3c.bindings.policies import Description, describe_policy
from a3c.kernels.acting import predict
from a3c.kernels.distributions import sample
from a3c.kernels.workspace import make_workspace
from a3c.models.actor import Actor
from a3c.models.network import ArrayForward, PolicyNetwork
from a3c.support.trees import Array, Tree, take
from a3c.vector.step_buffer import StepBuffer

_NO_STATE = np.zeros((0, 0), np.float32)


class Predictor:
    """Computes a network's outputs for any number of samples. It follows later changes of `weights`."""

    def __init__(self, features: Array, layers: Array, weights: Array, rows: int, outputs: int) -> None:
        self.arguments = features, layers, weights, make_workspace(rows, layers=layers)
        self._outputs, self._workspace_in_use = outputs, threading.Lock()

    def __call__(self, samples: Array, state: Array | None = None) -> Array:
        """Return the outputs [N, K] for `samples` [N, D], and advance any recurrent `state` in place."""
        outputs = np.empty((len(samples), self._outputs), np.float32)
        with self._workspace_in_use:
            predict(*self.arguments, samples, _NO_STATE if state is None else state, outputs, 0)
        return outputs


def _policy_predictor(policy: PolicyNetwork, model: Description) -> Predictor:
    return Predictor(model.inputs.features, model.acting, policy.flatten(), model.rows, model.outputs)


def compiled_forward(policy: PolicyNetwork) -> ArrayForward:
    """Return a compiled function that does what `policy.array_forward` does."""
    model = describe_policy(policy)
    predictor = _policy_predictor(policy, model)

    def forward(observations: Tree, state: Array) -> tuple[Array, Array]:
        state = np.array(state, np.float32, order="C")
        return predictor(model.inputs.flatten(observations, 1), state), state

    return forward


class CompiledActor(Actor):
    """The compiled form of `Actor`. Its two kernels are bound once to the arrays that they work on."""

    def __init__(self, policy: PolicyNetwork, buffer: StepBuffer, rng: np.random.Generator) -> None:
        super().__init__(policy, buffer, rng)
        model, (steps, width) = describe_policy(policy), buffer.rewards.shape
        self._inputs, self._width, axes = model.inputs, width, len(model.axes)
        self._samples = self._inputs.flatten(buffer.observations, 2)
        self._is_view = self._samples.base is buffer.observations
        outputs = np.zeros((width, model.outputs), np.float32)
        self._predict = predict.bind(*_policy_predictor(policy, model).arguments, self._samples, self.state, outputs)

        self._noise, env_actions = np.zeros((steps * width, axes)), np.zeros((width, axes))
        self._env_actions = env_actions.reshape(buffer.env_actions.shape)
        self._is_rounded = self.actions.dtype.kind == "f" and buffer.env_actions.dtype.kind != "f"
        self._drawn = np.zeros((steps * width, axes), np.float32)
        self.actions = self._drawn.reshape(self.actions.shape)
        self._sample = sample.bind(
            model.axes,
            policy.distribution.scales(),
            outputs,
            model.mask_rows(buffer.action_masks, (steps + 1) * width),
            self._noise,
            np.zeros(model.outputs, np.float32),
            self._drawn,
            self.log_probs.ravel(),
            env_actions,
        )

    def act(self, row: int) -> None:
        first = row * self._width
        if not row:
            self._holds_noise = self._held_noise.begin_rollout(self.policy.longest_hold())
            self._noise[:] = self.policy.distribution.noise(len(self._noise), self.rng)
        if self._holds_noise:
            self._held_noise.apply(self._noise[first : first + self._width], row)
        if not self._is_view:
            self._samples[first : first + self._width] = self._inputs.flatten(take(self.buffer.observations, row), 1)
        self._predict(first)
        self._sample(first)
        self.buffer.env_actions[...] = np.rint(self._env_actions) if self._is_rounded else self._env_actions
