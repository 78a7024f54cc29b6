"""The arrays that a batch of envs writes its steps into."""

from typing import NamedTuple

import numpy as np

from a3c.support.trees import Array, Tree, map_tree, take
from a3c.vector.actions import ActionRows
from a3c.vector.infos import FinalInfos
from a3c.vector.masks import choice_count
from a3c.vector.spaces import Spaces, observation_spec


class Step(NamedTuple):
    """The result of one step of B envs. Its arrays are valid until the next step."""

    observations: Tree
    """[B, ...]. Where an episode ended, this is the first observation of the next one."""
    rewards: Array
    terminated: Array
    truncated: Array
    final_observations: Tree
    """[B, ...]. An episode's last observation, valid where one ended. It may be None if none did."""
    action_masks: Array | None = None
    infos: FinalInfos | None = None
    game_over: Array | None = None
    """[B]. True where the score is complete, which a lost Atari life is not. None means at every episode's end."""


class StepBuffer:
    """Holds the fields of `Step` for `steps` steps of `width` envs.

    Observations and masks have one more row: row 0 holds those from before the first step.
    """

    def __init__(self, env_spaces: Spaces, steps: int, width: int, floats: type = np.float32) -> None:
        self.spaces, action = env_spaces, env_spaces.action
        spec = ActionRows(action).spec
        self.env_actions = np.zeros((width, *spec.shape), spec.dtype)
        """The actions for the next step, in the env's own range, as `ActionRows` holds them."""
        specs = observation_spec(env_spaces.observation, floats)
        self.observations, self.final_observations = (
            map_tree(lambda spec, rows=rows: np.zeros((rows, width, *spec.shape), spec.dtype), specs)
            for rows in (steps + 1, steps)
        )
        self.rewards = np.zeros((steps, width))
        self.terminated, self.truncated = np.zeros((2, steps, width), np.bool_)
        self.action_masks = np.ones((steps + 1, width, choice_count(action)), np.bool_) if env_spaces.masked else None
        self.infos = [FinalInfos(width) for _ in range(steps)]
        self.game_over = np.ones((steps, width), np.bool_)

    def views(self) -> list[Step]:
        """Return for each step a `Step` of views into the rows that it fills."""
        return [
            Step(
                take(self.observations, row + 1),
                self.rewards[row],
                self.terminated[row],
                self.truncated[row],
                take(self.final_observations, row),
                take(self.action_masks, row + 1),
                self.infos[row],
                self.game_over[row],
            )
            for row in range(len(self.rewards))
        ]
