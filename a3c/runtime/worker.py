"""A worker steps a batch of envs and fills rollouts. It does not know which process or machine it runs in."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from a3c.algorithms.base import WorkerTrainer
from a3c.bindings.choice import choose
from a3c.config.schema import Compiled
from a3c.config.sections import EnvConfig
from a3c.errors import NonFiniteError
from a3c.experience import Entry, OpenedRecorder, Recorder, Rollout, Timing
from a3c.models.actor import Actor
from a3c.models.network import PolicyNetwork, require_policy_network
from a3c.runtime.episode_totals import EpisodeTotals
from a3c.support.trees import Array, ArraySpec, Tree, leaves, map_tree, put, take
from a3c.vector import EnvBatch, EnvFactory, EnvSource, env_source
from a3c.vector.calls import EnvCall
from a3c.vector.masks import choice_count
from a3c.vector.offsets import with_offsets_subtracted
from a3c.vector.spaces import observation_spec
from a3c.vector.step_buffer import StepBuffer

_FROM_ENVS = ("rewards", "terminated", "truncated")
_LARGEST_FLOAT = float(np.finfo(np.float32).max)
_LARGEST_OBSERVATION = 1e18  # variances and losses square it
_SET_BY_OPEN = ("_envs", "_held", "_step", "_actor", "_heartbeat", "_on_step", "_buffer", "_staging")


class Worker:
    """Collects rollouts from a batch of envs, with one forward pass a step for all of them.

    Until `open()` is called, a worker holds no envs and can be sent to another process.

    Args:
        model: The network to act with. The worker keeps a private copy on the CPU.
        env: A Gymnasium id, or a function that returns a new env.
        envs: The number of copies of the env.
        steps: The number of steps that each env takes in a rollout.
        recorders: Objects that add arrays to `Rollout.extras` after each step.
        compiled: Whether to act with the compiled kernels: True, False, or "auto" for wherever they apply.
        trainer: An object with which the worker learns from its own rollouts, as in Hogwild.
    """

    weights: Array
    """A flat view of the private copy's weights. Whoever runs the worker writes new weights into it."""

    def __init__(
        self,
        model: PolicyNetwork,
        env: str | EnvFactory | EnvSource,
        *,
        envs: int = 16,
        steps: int = 8,
        recorders: Sequence[Recorder] = (),
        compiled: Compiled = "auto",
        trainer: WorkerTrainer | None = None,
    ) -> None:
        if not isinstance(env, EnvSource):
            named, factory = (EnvConfig(id=env), None) if isinstance(env, str) else (EnvConfig(), env)
            env = env_source(named, factory, compiled=compiled, lists=require_policy_network(model).list_settings)
        self.policy = require_policy_network(model).acting_copy()
        self.compiled, self._trainer = compiled, trainer
        self.source, self.width, self.steps, self.recorders = env, envs, steps, recorders

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what `open` made, which is bound to this process's memory."""
        return {name: value for name, value in vars(self).items() if name not in _SET_BY_OPEN}

    def rollout_spec(self) -> Tree:
        """Return the shape and type of each field of this worker's rollouts."""
        steps, width, spaces = self.steps, self.width, self.policy.spaces

        def over(length: int, specs: Tree) -> Tree:
            return map_tree(lambda spec: ArraySpec((length, width, *spec.shape), spec.dtype), specs)

        observation = observation_spec(spaces.observation)
        number, flag = ArraySpec((), np.float32), ArraySpec((), np.bool_)
        per_step = {
            "final_observations": observation,
            "actions": self.policy.distribution.action_spec,
            "log_probs": number,
            "rewards": number,
            "terminated": flag,
            "truncated": flag,
            "action_masks": ArraySpec((choice_count(spaces.action),), np.bool_) if spaces.masked else None,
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
        """Return a rollout of zeros for `produce` to fill."""
        return Rollout(**map_tree(lambda spec: np.zeros(spec.shape, spec.dtype), self.rollout_spec()))

    def open(
        self,
        seed: int | Sequence[int],
        heartbeat: Callable[[], None] = lambda: None,
        calls: Sequence[EnvCall] = (),
        on_step: Callable[[], None] | None = None,
    ) -> None:
        """Make and seed the envs, and replay earlier `calls` on them.

        `heartbeat` is called after each piece of work. After a step of the envs, any `on_step` takes its place.
        """
        self._heartbeat, self._on_step = heartbeat, on_step or heartbeat
        rng, compiled = np.random.default_rng(seed), choose(self.compiled, self.policy).acting
        self.weights = self.policy.flatten()
        self._envs = with_offsets_subtracted(self.source.open(self.width), self.policy.spaces)
        self._held = ExitStack()
        self._held.callback(self._envs.close)
        for recorder in self.recorders:
            if isinstance(recorder, OpenedRecorder):
                self._held.enter_context(recorder.opened(self._envs, rng.spawn(1)[0]))
        self._buffer = buffer = StepBuffer(self.policy.spaces, self.steps, self.width)
        observations, masks = self._envs.reset(env_seed := int(rng.integers(2**30)))
        if calls:  # a method may need an episode to have begun, and may itself change how the next one begins
            for call in calls:
                self._envs.call(call)
            observations, masks = self._envs.reset(env_seed)
        put(buffer.observations, -1, observations)
        if buffer.action_masks is not None and masks is not None:
            buffer.action_masks[-1] = masks
        self._step = self._envs.stepper(buffer, compiled and _matches_buffer(self._envs, buffer))
        self._actor = actor = _actor_class(compiled)(self.policy, buffer, rng)
        # The kernels are bound to these arrays once, so each rollout is made here and then copied to its slot.
        self._staging = replace(
            self.empty_rollout(),
            **{name: getattr(buffer, name) for name in ("observations", "final_observations", *_FROM_ENVS)},
            actions=actor.actions,
            log_probs=actor.log_probs,
            action_masks=buffer.action_masks,
        )
        self._starting = np.ones(self.width, np.bool_)
        self._episode_totals: EpisodeTotals | None = None
        if self._trainer and (forward := self._trainer.open(self.weights, heartbeat)):
            actor.forward = forward
        self._idle_since = time.perf_counter()

    def call_envs(self, call: EnvCall) -> None:
        self._envs.call(call)
        self._heartbeat()

    def produce(self, rollout: Rollout, version: int = 0, progress: float = 0.0) -> list[Entry]:
        """Fill `rollout`, and return the entries for the learner: the rollout, the finished episodes, the timing.

        `version` is that of the weights, and `progress` (0..1) is the run's. A worker with a trainer learns from the
        rollout itself, and returns its updates in the rollout's place.
        """
        began, buffer, staging = time.perf_counter(), self._buffer, self._staging
        self._episode_totals = self._episode_totals or EpisodeTotals(self.width, waits_for_long_episodes=progress > 0)
        if self._trainer:
            self._trainer.refresh()
        rollout.versions[:] = version
        rollout.initial_state[:] = self._actor.state
        rollout.episode_starts[:] = self._starting
        for array in (*leaves(buffer.observations), *leaves(buffer.action_masks)):
            array[0] = array[-1]
        try:
            env_seconds = self._collect()
        except Exception:
            _require_finite(staging, True)  # an env that is handed a NaN action fails without saying why
            raise
        if not float(np.vdot(staging.rewards, staging.rewards)) < _LARGEST_FLOAT**2:
            _require_finite(staging, True)  # the copy to float32 would make a large reward infinite
        for name in ("observations", "actions", "log_probs", "extras", *_FROM_ENVS):
            put(getattr(rollout, name), ..., getattr(staging, name))
        if rollout.action_masks is not None:
            rollout.action_masks[...] = take(buffer.action_masks, slice(-1))
        done = staging.done
        self._starting, ended = done[-1], done.nonzero()
        if has_ends := len(ended[0]) > 0:
            put(rollout.final_observations, ended, take(staging.final_observations, ended))
        _require_finite(rollout, has_ends)
        episodes = self._episode_totals.add(buffer, done)
        waiting, self._idle_since = began - self._idle_since, (acted := time.perf_counter())
        timing = Timing(env_seconds, acted - began - env_seconds, waiting)
        if not self._trainer:
            return [rollout, *episodes, timing]
        updates = self._trainer.train(rollout, progress)
        self._idle_since = time.perf_counter()
        return [*episodes, *updates, timing._replace(learning=self._idle_since - acted)]

    def close(self) -> None:
        if self._trainer:
            self._trainer.close()
        if hasattr(self, "_held"):
            self._held.close()

    def _collect(self) -> float:
        """Take a rollout's steps, and return the seconds spent in the envs."""
        step, beat, clock, state = self._step, self._on_step, time.perf_counter, self._actor.state
        act, buffer, env_seconds = self._actor.act, self._buffer, 0.0
        for row in range(self.steps):
            act(row)
            began = clock()
            step(row)
            env_seconds += clock() - began
            beat()
            if state.size:
                state[buffer.terminated[row] | buffer.truncated[row]] = 0
            for recorder in self.recorders:
                recorder.record(self._envs, self._staging, row)
        return env_seconds


def _actor_class(compiled: bool) -> type[Actor]:
    if not compiled:
        return Actor
    from a3c.bindings.acting import CompiledActor

    return CompiledActor


def _matches_buffer(envs: EnvBatch, buffer: StepBuffer) -> bool:
    """Check that the envs have the buffer's shapes, since an env's kernel writes there without bounds checks."""
    shapes = observation_spec(envs.observation_space), observation_spec(buffer.spaces.observation)
    return bool(shapes[0] == shapes[1] and envs.action_space == buffer.spaces.action)


def _require_finite(rollout: Rollout, has_ends: bool) -> None:
    """Raise `NonFiniteError`, naming the value, if the rollout holds one that float32 arithmetic cannot take.

    Whether a finite reward is too large depends on `reward.*`, so the algorithm judges that.
    """
    finals = rollout.final_observations if has_ends else None
    for name, tree, limit in (
        ("an observation from the env", rollout.observations, _LARGEST_OBSERVATION),
        ("an episode's last observation from the env", finals, _LARGEST_OBSERVATION),
        ("the policy's output", rollout.log_probs, _LARGEST_FLOAT),
        ("a reward from the env", rollout.rewards, _LARGEST_FLOAT),
    ):
        for array in leaves(tree):
            # The sum of squares is the quicker test, but many values within the limit can fail it.
            if array.dtype.kind != "f" or float(np.vdot(array, array)) < limit**2:
                continue
            if len(places := np.argwhere(~(np.abs(array) <= np.float32(limit)))):
                where, value = places[0], array[tuple(places[0])]
                place = f"in env {where[1]}" + (f", element {where[2:].tolist()}" if len(where) > 2 else "")
                if not math.isfinite(value):
                    raise NonFiniteError(f"{name} is not finite: {value} {place}")
                raise NonFiniteError(
                    f"{name} is too large for float32 arithmetic: {value:.3g} {place}. "
                    f"Keep it within {limit:.2g}, in the env or with a wrapper"
                )
