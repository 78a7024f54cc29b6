"""Episode statistics, and the decision that a task is solved."""

from collections import deque
from statistics import fmean
from typing import Any

from a3c.experience import TotalProfit, TotalReward

WINDOW = 100


class RewardTracker:
    """Solved means that the mean return of the last 100 episodes has reached `stop_reward`."""

    def __init__(self, stop_reward: float | None = None) -> None:
        self.stop_reward = stop_reward
        self.episodes = 0
        self.solved = False
        self._recent: deque[float] = deque(maxlen=WINDOW)
        # Bounded, for a caller who never asks for metrics.
        self._new_episodes: deque[TotalReward] = deque(maxlen=100_000)
        self._new_profits: deque[TotalProfit] = deque(maxlen=100_000)

    def add(self, entry: TotalReward | TotalProfit) -> None:
        if isinstance(entry, TotalProfit):
            self._new_profits.append(entry)
        elif not self.solved:  # later episodes of the same batch must not unsolve it
            self.episodes += 1
            self._recent.append(entry.reward)
            self._new_episodes.append(entry)
            self._check_goal()

    def _check_goal(self) -> None:
        goal = self.stop_reward
        self.solved = goal is not None and len(self._recent) == WINDOW and sum(self._recent) / WINDOW >= goal

    @property
    def mean_reward(self) -> float | None:
        """Over the last 100 episodes; None before the first has ended."""
        recent = self._recent.copy()  # another thread may be adding
        return fmean(recent) if recent else None

    def take_metrics(self) -> dict[str, float]:
        """Means over the episodes since the previous call, and the mean of the last 100."""
        metrics = {"episode/count": float(self.episodes)}
        if (mean := self.mean_reward) is not None:
            metrics["episode/reward_100"] = mean
        for tags, entries in (
            (("episode/reward", "episode/length"), self._new_episodes),
            (("episode/total_profit", "episode/curr_profit"), self._new_profits),
        ):
            metrics |= zip(tags, map(fmean, zip(*entries, strict=True)), strict=False)
            entries.clear()
        return metrics

    def state_dict(self) -> dict[str, Any]:
        return {"episodes": self.episodes, "recent": list(self._recent)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.episodes = state["episodes"]
        self._recent = deque(state["recent"], maxlen=WINDOW)
        self._check_goal()
