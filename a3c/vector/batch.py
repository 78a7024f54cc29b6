"""A batch of envs that resets an ended episode in the same step, so that no fake transition arises."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from a3c.errors import InputError
from a3c.trees import Array, Tree, leaves, map_tree, put, take
from a3c.vector.calls import EnvCall
from a3c.vector.spaces import Spaces, observation_spec
from a3c.vector.tape import Step, Tape

OLD_API = (
    "the env uses the old Gym API: reset(seed=, options=) must return (observation, info), and step() must return "
    "(observation, reward, terminated, truncated, info)"
)


class EnvBatch(ABC):
    count: int
    observation_space: gym.Space[Any]
    action_space: gym.Space[Any]

    @abstractmethod
    def reset(self, seed: int) -> tuple[Tree, Array | None]:
        """The first observations and action masks."""

    @abstractmethod
    def step(self, actions: Array) -> Step: ...

    def stepper(self, tape: Tape, compiled: bool = False) -> Callable[[int], None]:
        """A function that carries out the tape's commands, and writes the results to the row that it is given.

        `compiled` says that the kernels have been loaded, and that an env which has one should use it.
        """
        views, commands, step_into = tape.views(), tape.commands, self._step_into
        return lambda row: step_into(commands.copy(), views[row])

    def _step_into(self, actions: Array, out: Step) -> None:
        step = self.step(actions)
        put(out.observations, ..., step.observations)
        out.rewards[:], out.terminated[:], out.truncated[:] = step.rewards, step.terminated, step.truncated
        if out.action_masks is not None:
            out.action_masks[:] = True if step.action_masks is None else step.action_masks
        if len(ended := (out.terminated | out.truncated).nonzero()[0]):
            put(out.final_observations, ended, take(step.final_observations, ended))
            if out.infos is not None and step.infos is not None:
                out.infos.write_all(step.infos)
            put(out.game_over, ..., True if step.game_over is None else step.game_over)

    @abstractmethod
    def call(self, call: EnvCall) -> None: ...

    @abstractmethod
    def render(self) -> Array:
        """An RGB frame [H, W, 3] of the first env."""

    @abstractmethod
    def close(self) -> None: ...


class LoopedEnvs(EnvBatch):
    """Ordinary envs, stepped one after another."""

    def __init__(self, envs: Sequence[gym.Env[Any, Any]]) -> None:
        self.envs = envs
        self.count = len(envs)
        self.observation_space = envs[0].observation_space
        self.action_space = envs[0].action_space
        self._is_discrete = isinstance(self.action_space, gym.spaces.Discrete)

    def reset(self, seed: int) -> tuple[Tree, Array | None]:
        tape = Tape(Spaces(self.observation_space, self.action_space), 1, self.count)
        self._latest = tape.views()[0]._replace(game_over=None)
        for index, env in enumerate(self.envs):
            try:
                result = env.reset(seed=seed + index)
            except TypeError as error:
                if "seed" in str(error) or "options" in str(error) or "unpack" in str(error):
                    raise InputError(OLD_API) from error
                raise
            if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
                raise InputError(OLD_API)
            observation, info = result
            _require_fit(self.observation_space, observation)
            if index == 0 and "action_mask" in info:
                masks = np.ones((self.count, _flat_mask(info["action_mask"]).size), np.bool_)
                self._latest = self._latest._replace(action_masks=masks)
            self._show(self._latest, index, observation, info)
        return self._latest.observations, self._latest.action_masks

    def step(self, actions: Array) -> Step:
        self._step_into(actions, self._latest)
        return self._latest

    def _step_into(self, actions: Array, out: Step) -> None:
        observations, rewards, terminated, truncated, finals, masks, infos, _ = out
        assert infos is not None
        is_plain = masks is None and isinstance(observations, np.ndarray)
        # Python ints make most envs faster than NumPy scalars do.
        each_action = actions.tolist() if self._is_discrete else actions
        for index, env in enumerate(self.envs):
            result = env.step(each_action[index])
            if len(result) != 5:
                raise InputError(OLD_API)
            observation, rewards[index], terminated[index], truncated[index], info = result
            if result[2] or result[3]:
                put(finals, index, observation)
                infos.write(index, info)
                observation, info = env.reset()
            if is_plain and "action_mask" not in info:
                observations[index] = observation
            else:
                self._show(out, index, observation, info)

    def _show(self, out: Step, index: int, observation: Any, info: dict[str, Any]) -> None:
        put(out.observations, index, observation)
        if out.action_masks is not None:
            out.action_masks[index] = _flat_mask(info["action_mask"]) if "action_mask" in info else True
        elif "action_mask" in info and self._latest.action_masks is None:
            raise InputError('the env gives info["action_mask"] from step() but not from reset(); give it from both')

    def call(self, call: EnvCall) -> None:
        for env in self.envs:
            call.make(env.get_wrapper_attr if isinstance(env, gym.Env) else partial(getattr, env))

    def render(self) -> Array:
        frame = self.envs[0].render()
        if not isinstance(frame, np.ndarray):
            raise InputError('the env does not draw frames: it needs to support render_mode="rgb_array"')
        return frame

    def close(self) -> None:
        for env in self.envs:
            env.close()


def _require_fit(space: gym.Space[Any], observation: Any) -> None:
    """Storing an observation of another shape could broadcast it silently."""
    try:
        fits = all(
            leaves(map_tree(lambda spec, value: np.shape(value) == spec.shape, observation_spec(space), observation))
        )
    except (KeyError, IndexError, TypeError):
        fits = False
    if not fits:
        raise InputError(f"the env's observation does not have the shape of its space, {space}: {observation!r:.200}")


def _flat_mask(mask: Any) -> Array:
    """Gymnasium writes a MultiDiscrete mask as a tuple with one array for each part."""
    return np.hstack(mask) if isinstance(mask, tuple) else np.ravel(mask)
