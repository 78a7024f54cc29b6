"""Keep reinforcement learning from undoing the cloning, without keeping the agent from passing its teacher."""

from collections.abc import Sequence
from statistics import fmean

from a3c.algorithms.imitation.student import Student
from a3c.tracking.rewards import RewardTracker
from a3c.training.imitation.scoring import error_of_gap, negligible_gap

_EPISODES_A_VERDICT = 8
_FALL_MARGIN = 2.0  # standard errors
_FIRST_STRENGTH, _LEAST_STRENGTH = 1 / 4, 1 / 64
_RISE, _DECAY = 4.0, 0.5


class Anchor:
    """Takes cloning steps between the algorithm's updates: more while the agent is worse than the clone, else fewer.

    Args:
        student: It takes the cloning steps, on the demonstrations that it has studied.
        floor: The clone's returns while it explored. The training episodes are compared with them.
        until: The share of the run by which the cloning steps have faded out, whatever the agent's returns.
        strength: The share of the student's `most_rehearsals` to begin with.
    """

    def __init__(self, student: Student, floor: Sequence[float], until: float, strength: float | None = None) -> None:
        self._student, self._floor, self._until = student, floor, until
        self.strength = _FIRST_STRENGTH if strength is None else strength
        self._judged_episodes: int | None = None
        self._steps_owed = 0.0

    def is_over(self, progress: float) -> bool:
        return progress >= self._until

    def pull(self, env_steps: int, progress: float, tracker: RewardTracker) -> float:
        """Take the cloning steps that are due after an update on `env_steps`. Return the strength that they had."""
        if self._judged_episodes is None:
            self._judged_episodes = tracker.episodes
        if (count := tracker.episodes - self._judged_episodes) >= _EPISODES_A_VERDICT:
            self._judged_episodes = tracker.episodes
            self._adjust(tracker.recent_rewards[-count:])
        strength = min(self.strength, 1 - progress / self._until)
        self._steps_owed += env_steps * strength * self._student.most_rehearsals
        while self._steps_owed >= 1 and not self._student.algorithm.context.stop.is_set():
            self._steps_owed -= 1
            self._student.rehearse()
        return strength

    def _adjust(self, returns: Sequence[float]) -> None:
        if self._floor and fmean(returns) < fmean(self._floor) - self._margin(returns):
            self.strength = min(max(_RISE * self.strength, _FIRST_STRENGTH), 1.0)
        else:
            self.strength *= _DECAY ** (len(returns) // _EPISODES_A_VERDICT)
            self.strength = self.strength if self.strength >= _LEAST_STRENGTH else 0.0

    def _margin(self, returns: Sequence[float]) -> float:
        return max(_FALL_MARGIN * error_of_gap(returns, self._floor), negligible_gap(self._floor))
