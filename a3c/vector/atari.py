"""Atari through ale-py's vector env."""

from typing import Any

import numpy as np
from ale_py.vector_env import AtariVectorEnv
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode

from a3c.errors import InputError
from a3c.support.resources import usable_cores
from a3c.support.trees import Array, Tree
from a3c.vector.making import NO_TIME_LIMIT, TIME_LIMIT
from a3c.vector.native import NativeEnvs
from a3c.vector.step_buffer import Step

_INHERITED_FROM_ID = (
    *("game", "repeat_action_probability", "full_action_space", "max_num_frames_per_episode", "frameskip"),
    *("continuous", "continuous_action_threshold"),
)
_EMULATOR_THREADS = 2  # the second uses the core on which a learner waits for the frames
_FULL_SCREEN: dict[str, Any] = {
    "grayscale": False,
    "img_height": 210,
    "img_width": 160,
    "stack_num": 1,
    "num_threads": 1,
}
_REPLACED_OPTIONS = {
    "reward_clipping": "reward.clip",
    "episodic_life": "env.end_on_life_loss",
    "life_loss_info": "env.end_on_life_loss",
}


def suits_vector_env(spec: EnvSpec, kwargs: dict[str, Any]) -> bool:
    """Return whether ale-py's vector env can stand for this id. It has only preprocessed frames and default modes."""
    settings = spec.kwargs | kwargs
    is_own_view = "obs_type" in kwargs or settings.get("obs_type", "rgb") != "rgb"
    is_own_game = settings.get("mode") is not None or settings.get("difficulty") is not None
    return not (is_own_view or is_own_game or spec.additional_wrappers or spec.max_episode_steps)


def frameskip_remarks(spec: EnvSpec, kwargs: dict[str, Any]) -> tuple[str, ...]:
    """Return warnings for an id whose frame skip may surprise the user."""
    if "frameskip" in kwargs:
        return ()
    if not isinstance(frameskip := spec.kwargs.get("frameskip", 4), int):
        return (
            f"{spec.id} skips {frameskip} frames at random, but its vector env skips 4; env.native=false keeps that",
        )
    usual = "the usual benchmark sets env.kwargs.frameskip=4"
    return (f"{spec.id} acts on every frame; {usual}",) if frameskip == 1 else ()


class AtariEnvs(NativeEnvs):
    """A batch of Atari games, whose scores stay unclipped and whole.

    With `end_on_life_loss`, a lost life ends the episode for learning, but the game and its score go on.
    """

    def __init__(self, spec: EnvSpec, count: int, kwargs: dict[str, Any], end_on_life_loss: bool, render: bool) -> None:
        for option, key in _REPLACED_OPTIONS.items():
            if kwargs.get(option):
                raise InputError(f"env.kwargs.{option} would falsify the reported scores; set {key} instead")
        options: dict[str, Any] = {name: spec.kwargs[name] for name in _INHERITED_FROM_ID if name in spec.kwargs}
        if not isinstance(options.get("frameskip"), int):
            options.pop("frameskip", None)
        options |= {"num_threads": min(_EMULATOR_THREADS, count, usable_cores())} | kwargs
        options |= {"reward_clipping": False, "autoreset_mode": AutoresetMode.SAME_STEP}
        self._time_limit, self._steps = options.pop(TIME_LIMIT, NO_TIME_LIMIT), np.zeros(count, np.int64)
        super().__init__(AtariVectorEnv(num_envs=count, **options))
        self._end_on_life_loss = end_on_life_loss
        # The vector env hides the screen, so a twin plays the first env's game in full size and colour.
        self._twin = AtariVectorEnv(num_envs=1, **options | _FULL_SCREEN) if render else None

    def reset(self, seed: int) -> tuple[Tree, Array | None]:
        if self._twin:
            self._screen = self._twin.reset(seed=seed)[0]
        frames, info = self.env.reset(seed=seed)
        self._lives, self._steps[:] = info["lives"].copy(), 0
        return frames, None

    def step(self, actions: Array) -> Step:
        if self._twin:
            self._screen = self._twin.step(actions[:1])[0]
        frames, rewards, terminated, truncated, info = self.env.step(actions)
        game_over = terminated | truncated
        finals = info.get("final_obs")
        self._steps = np.where(game_over, 0, self._steps + 1)
        timed_out = self._steps == self._time_limit
        lost_life = (info["lives"] < self._lives) & ~game_over & self._end_on_life_loss
        self._lives = info["lives"].copy()
        if (ended := lost_life | timed_out).any():
            terminated, truncated = terminated | lost_life, truncated | timed_out
            finals = frames.copy() if finals is None else finals
            finals[ended] = frames[ended]
        if timed_out.any():
            frames = self._restart(timed_out)
        return Step(frames, rewards, terminated, truncated, finals, game_over=game_over | timed_out)

    def _restart(self, games: Array) -> Array:
        """Restart the `games` that reached our limit in steps. The vector env's own limit counts emulator frames."""
        frames, info = self.env.reset(options={"reset_mask": games})
        self._lives, self._steps[games] = info["lives"].copy(), 0
        if self._twin and games[0]:
            self._screen = self._twin.reset()[0]
        return np.asarray(frames)

    def render(self) -> Array:
        screen: Array = self._screen[0, -1]
        return screen
