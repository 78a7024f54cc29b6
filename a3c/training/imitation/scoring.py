"""Score the teacher, its clone and the trained agent on the same episodes, and compare them."""

import math
from collections.abc import Sequence
from statistics import fmean, pstdev
from typing import Any, NamedTuple

from a3c.runtime.local.process import seed_global_rngs
from a3c.support.intervals import interval_of_mean
from a3c.training.diagnosis.comparing import ENOUGH_EPISODES, Comparison, Estimate, Verdict
from a3c.training.playing import IMITATION_SEED, Agent, ShouldContinue, play
from a3c.vector import EnvBatch

_MOST_EPISODES, _USUAL_STEPS = 50, 4000
_NEGLIGIBLE_SHARE_OF_DEVIATION, _NEGLIGIBLE_SHARE_OF_MEAN = 0.05, 0.002
_MATCHING_MARGIN = 0.5
"""The standard errors by which a clone may trail and be left as it is. It is strict, since another round is cheap."""


def score(
    agent: Agent, env: EnvBatch, episodes: int | None, most_steps: int, should_continue: ShouldContinue
) -> list[float]:
    """Return the returns of the first `episodes` scoring episodes, or of those that end within `most_steps`.

    With None, it plays as many as take a few thousand steps.
    """
    returns: list[float] = []
    steps = 0
    while len(returns) < (episodes or (_MOST_EPISODES if steps < _USUAL_STEPS else ENOUGH_EPISODES)):
        seed_global_rngs(seed := IMITATION_SEED + len(returns))
        played = play(agent, env, seed, should_continue, most_steps - steps)
        if not played or played[0].is_cut_short:
            break
        returns.append(played[0].reward)
        steps += played[0].length
    return returns


def negligible_gap(returns: Sequence[float]) -> float:
    """Return the difference from these returns' mean that is too small to matter, however sure it is."""
    return max(_NEGLIGIBLE_SHARE_OF_DEVIATION * pstdev(returns), _NEGLIGIBLE_SHARE_OF_MEAN * abs(fmean(returns)))


def error_of_gap(one: Sequence[float], other: Sequence[float]) -> float:
    """Return the standard error of the difference between the means of two independent samples."""
    return math.sqrt(sum(pstdev(each) ** 2 / max(len(each) - 1, 1) for each in (one, other)))


class TeacherScore(NamedTuple):
    """The teacher's returns, which others' returns on the scoring episodes are set beside."""

    returns: list[float]
    is_paired: bool
    """Whether they are those of the scoring episodes. If not, they are those of the recorded ones."""

    @property
    def episodes(self) -> int | None:
        """The number of scoring episodes that a rival should play, if that is fixed."""
        return len(self.returns) if self.is_paired else None

    def _gaps(self, returns: Sequence[float]) -> list[float]:
        return [own - teachers for own, teachers in zip(returns, self.returns, strict=False)]

    def is_matched_by(self, returns: Sequence[float]) -> bool:
        if not (returns and self.returns):
            return False
        one, other = (self._gaps(returns), [0.0]) if self.is_paired else (returns, self.returns)
        margin = max(_MATCHING_MARGIN * error_of_gap(one, other), negligible_gap(self.returns))
        return fmean(one) >= fmean(other) - margin

    def verdict_on(self, returns: Sequence[float]) -> Verdict:
        if not (returns and self.returns):
            return "unclear"
        if not self.is_paired:
            return Comparison(Estimate.of_returns(self.returns), Estimate.of_returns(returns)).verdict
        interval = interval_of_mean(gaps := self._gaps(returns))
        if interval and abs(fmean(gaps)) > negligible_gap(self.returns) and not interval[0] <= 0 <= interval[1]:
            return "better" if interval[0] > 0 else "worse"
        return "level" if len(gaps) >= ENOUGH_EPISODES else "unclear"

    def summary(self) -> dict[str, Any] | None:
        return Estimate.of_returns(self.returns).summary() | {"recorded": not self.is_paired} if self.returns else None

    def summary_of(self, returns: Sequence[float]) -> dict[str, Any] | None:
        """Return a rival's entry in `summary.json`."""
        return Estimate.of_returns(returns).summary() | {"verdict": self.verdict_on(returns)} if returns else None
