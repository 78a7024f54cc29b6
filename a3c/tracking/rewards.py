"""Keep the statistics of finished episodes, and decide when the task is solved."""

from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from functools import partial
from statistics import fmean, pstdev
from typing import Any

from a3c.experience import EpisodeInfos, TotalProfit, TotalReward

WINDOW = 100
_DEVIATION_WINDOW = 20
SUCCESS_KEYS = "is_success", "success"


def success_in(info_means: Mapping[str, float]) -> dict[str, float]:
    """Return the entry `success_rate` if the means of the episodes' last infos hold one, and else no entry."""
    rates = [info_means[key] for key in SUCCESS_KEYS if 0 <= info_means.get(key, -1) <= 1]
    return {"success_rate": rates[0]} if rates else {}


class RewardTracker:
    """Keeps the returns of the last 100 episodes, and tells when the task is solved.

    Args:
        stop_reward: The task is solved once 100 episodes have ended and their mean return has reached this. With None,
            it is never solved.

    Attributes:
        episodes: The number of episodes that have been counted. Counting stops when the task is solved.
        longest_episode: The length of the longest of them, in env steps.
        solved: Whether `stop_reward` has been reached.
    """

    def __init__(self, stop_reward: float | None = None) -> None:
        self.stop_reward = stop_reward
        self.episodes = 0
        self.longest_episode = 0
        self.solved = False
        self._recent: deque[float] = deque(maxlen=WINDOW)
        self._infos: defaultdict[str, deque[float]] = defaultdict(partial(deque, maxlen=WINDOW))
        # These two are bounded, since a caller may never ask for the metrics that empty them.
        self._new_episodes: deque[TotalReward] = deque(maxlen=100_000)
        self._new_profits: deque[TotalProfit] = deque(maxlen=100_000)

    def add(self, entry: TotalReward | TotalProfit | EpisodeInfos) -> None:
        """Count what a worker has reported of a finished episode."""
        if isinstance(entry, TotalProfit):
            self._new_profits.append(entry)
        elif isinstance(entry, EpisodeInfos):
            for name, values in entry.values.items():
                self._infos[name].extend(values)
        elif not self.solved:  # later episodes of the same batch must not unsolve it
            self.episodes += 1
            self.longest_episode = max(self.longest_episode, int(entry.steps))
            self._recent.append(entry.reward)
            self._new_episodes.append(entry)
            self._check_goal()

    def replace_recent(self, rewards: Iterable[float] = (), infos: dict[str, list[float]] | None = None) -> None:
        """Replace the last 100 episodes' returns and infos, when they no longer describe the agent."""
        self._recent = deque(rewards, maxlen=WINDOW)
        self._infos.clear()
        self.add(EpisodeInfos(infos or {}))
        self._check_goal()

    def _check_goal(self) -> None:
        goal = self.stop_reward
        self.solved = goal is not None and len(self._recent) == WINDOW and sum(self._recent) / WINDOW >= goal

    @property
    def mean_reward(self) -> float | None:
        """The mean return of the last 100 episodes, or None before the first has ended."""
        recent = self._recent.copy()  # another thread may be adding
        return fmean(recent) if recent else None

    @property
    def success_rate(self) -> float | None:
        """The share of the last 100 episodes that succeeded, or None if the env does not say."""
        flags = {key: self._infos[key].copy() for key in SUCCESS_KEYS if self._infos.get(key)}
        return success_in({key: fmean(values) for key, values in flags.items()}).get("success_rate")

    @property
    def recent_rewards(self) -> list[float]:
        """The returns of the last 100 episodes."""
        return list(self._recent.copy())

    @property
    def reward_deviation(self) -> float:
        """The standard deviation of the last 20 returns. More would mix in the drift that learning causes."""
        return pstdev(list(self._recent)[-_DEVIATION_WINDOW:] or [0.0])

    def info_means(self) -> dict[str, float]:
        """Return the mean of each number in the episodes' final infos, over the last 100 episodes that gave it."""
        return {name: sum(values) / len(values) for name, values in self._infos.items() if values}

    def recent_metrics(self) -> dict[str, float]:
        metrics = {f"episode/{name}": mean for name, mean in self.info_means().items()}
        metrics["episode/count"] = float(self.episodes)
        if (mean := self.mean_reward) is not None:
            metrics["episode/reward_100"] = mean
        return metrics

    def take_metrics(self) -> dict[str, float]:
        """Return `recent_metrics`, and the means over the episodes since the previous call."""
        metrics = self.recent_metrics()
        for tags, entries in (
            (("episode/reward", "episode/length"), self._new_episodes),
            (("episode/total_profit", "episode/curr_profit"), self._new_profits),
        ):
            metrics |= zip(tags, map(fmean, zip(*entries, strict=True)), strict=False)
            entries.clear()
        return metrics

    def state_dict(self) -> dict[str, Any]:
        infos = {name: list(values) for name, values in self._infos.items()}
        return {
            "episodes": self.episodes,
            "longest": self.longest_episode,
            "recent": list(self._recent),
            "infos": infos,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.episodes, self.longest_episode = state["episodes"], state.get("longest", 0)
        self.replace_recent(state["recent"], state.get("infos"))
