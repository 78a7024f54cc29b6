"""A worker steps a batch of envs with one forward pass and fills rollouts. It does not know where it runs."""

import time
from collections.abc import Callable, Sequence

import numpy as np

from a3c.config.sections import EnvConfig
from a3c.environments import EnvFactory, EnvSource, Step, env_source
from a3c.environments.spaces import observation_spec
from a3c.errors import NonFiniteError
from a3c.experience import ArraySpec, Entry, Recorder, Rollout, Timing, TotalProfit, TotalReward
from a3c.models.network import PolicyNetwork
from a3c.trees import Array, Tree, leaves, map_tree, put, take


class Worker:
    """Acts with a private copy of `model` on `envs` copies of `env`: a Gymnasium id, or a function that makes one.

    Until `open()`, it is only a description, and can be sent to another process.
    """

    weights: Array
    """The private copy's weights, flat. Whoever runs the worker keeps them fresh."""

    def __init__(
        self,
        model: PolicyNetwork,
        env: str | EnvFactory | EnvSource,
        *,
        envs: int = 16,
        steps: int = 8,
        recorders: Sequence[Recorder] = (),
    ) -> None:
        if not isinstance(env, EnvSource):
            env = env_source(EnvConfig(id=env)) if isinstance(env, str) else env_source(EnvConfig(), env)
        self.policy = model.acting_copy()
        self.source, self.width, self.steps, self.recorders = env, envs, steps, recorders

    def rollout_spec(self) -> Tree:
        """The shape and type of each field of this worker's rollouts."""
        steps, width, distribution = self.steps, self.width, self.policy.distribution

        def over(length: int, specs: Tree) -> Tree:
            return map_tree(lambda spec: ArraySpec((length, width, *spec.shape), spec.dtype), specs)

        observation = observation_spec(self.policy.spaces.observation)
        number, flag = ArraySpec((), np.float32), ArraySpec((), np.bool_)
        per_step = {
            "final_observations": observation,
            "actions": distribution.action_spec,
            "log_probs": number,
            "rewards": number,
            "terminated": flag,
            "truncated": flag,
            "action_masks": ArraySpec((distribution.head_size,), np.bool_) if self.policy.spaces.masked else None,
            "extras": {name: spec for recorder in self.recorders for name, spec in recorder.fields.items()},
        }
        return {
            "observations": over(steps + 1, observation),
            **over(steps, per_step),
            "initial_state": ArraySpec((width, self.policy.state_size), np.float32),
            "episode_starts": ArraySpec((width,), np.bool_),
            "versions": ArraySpec((width,), np.int64),
        }

    def empty_rollout(self) -> Rollout:
        return Rollout(**map_tree(lambda spec: np.zeros(spec.shape, spec.dtype), self.rollout_spec()))

    def open(self, seed: int | Sequence[int], heartbeat: Callable[[], None] = lambda: None) -> None:
        """Make the envs. `heartbeat` is called after each of their steps."""
        self._heartbeat = heartbeat
        self._rng = np.random.default_rng(seed)
        self.weights = self.policy.flatten()
        self._forward = self.policy.array_forward()
        self._envs = self.source.open(self.width)
        self._observations, self._masks = self._envs.reset(int(self._rng.integers(2**30)))
        self._state = self.policy.initial_state(self.width)
        self._starting = np.ones(self.width, np.bool_)
        self._returns, self._started_at = np.zeros(self.width), np.zeros(self.width, np.int64)
        self._step_count = 0
        self._idle_since = time.perf_counter()

    def produce(self, rollout: Rollout, version: int = 0, progress: float = 0.0) -> list[Entry]:
        """Fill `rollout`, and return the entries for the learner: it, the episodes that ended, and the timing."""
        began = time.perf_counter()
        entries: list[Entry] = [rollout]
        rollout.versions[:] = version
        rollout.initial_state[:] = self._state
        rollout.episode_starts[:] = self._starting
        put(rollout.observations, 0, self._observations)
        try:
            env_seconds = sum(self._advance(rollout, row, entries) for row in range(self.steps))
        finally:
            # Also after an error, since an env that is handed a NaN action fails without saying why.
            _require_finite(rollout)
        waiting, self._idle_since = began - self._idle_since, time.perf_counter()
        return [*entries, Timing(env_seconds, self._idle_since - began - env_seconds, waiting)]

    def close(self) -> None:
        if hasattr(self, "_envs"):
            self._envs.close()

    def _advance(self, rollout: Rollout, row: int, entries: list[Entry]) -> float:
        """Take one step; returns the seconds spent in the envs."""
        masks = None
        if rollout.action_masks is not None:
            rollout.action_masks[row] = self._masks
            masks = rollout.action_masks[row]
        outputs, self._state = self._forward(take(rollout.observations, row), self._state)
        actions, rollout.log_probs[row] = self.policy.distribution.sample(outputs, masks, self._rng)
        rollout.actions[row] = actions

        began = time.perf_counter()
        step = self._envs.step(self.policy.distribution.to_env(actions))
        env_seconds = time.perf_counter() - began
        self._heartbeat()

        self._observations, self._masks = step.observations, step.action_masks
        put(rollout.observations, row + 1, step.observations)
        rollout.rewards[row] = step.rewards
        rollout.terminated[row] = step.terminated
        rollout.truncated[row] = step.truncated
        self._returns += step.rewards
        self._step_count += 1
        self._starting = np.logical_or(step.terminated, step.truncated)
        ended = self._starting.nonzero()[0]
        if len(ended):
            put(rollout.final_observations, (row, ended), take(step.final_observations, ended))
            if self.policy.state_size:
                self._state[ended] = 0
            entries += self._close_episodes(step, ended if step.game_over is None else step.game_over.nonzero()[0])
        for recorder in self.recorders:
            recorder.record(self._envs, rollout, row)
        return env_seconds

    def _close_episodes(self, step: Step, ended: Array) -> list[Entry]:
        lengths = self._step_count - self._started_at[ended]
        entries: list[Entry] = list(map(TotalReward, self._returns[ended].tolist(), lengths.tolist()))
        if step.profits is not None:
            entries += map(TotalProfit, *step.profits[:, ended].tolist())
        self._returns[ended], self._started_at[ended] = 0.0, self._step_count
        return entries


def _require_finite(rollout: Rollout) -> None:
    for name, tree in (
        ("an observation from the env", rollout.observations),
        ("an episode's last observation from the env", rollout.final_observations),
        ("the policy's output", rollout.log_probs),
        ("a reward from the env", rollout.rewards),
    ):
        for array in leaves(tree):
            if array.dtype.kind == "f" and not np.isfinite(array).all():
                where = np.argwhere(~np.isfinite(array))[0]
                element = f", element {where[2:].tolist()}" if len(where) > 2 else ""
                raise NonFiniteError(f"{name} is not finite: {array[tuple(where)]} in env {where[1]}{element}")
