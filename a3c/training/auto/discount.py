"""Choose the discount. Its horizon, 1 / (1 - gamma), is as short as the rewards allow, since a long one adds noise."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from a3c.training.auto.recipe import Decision
from a3c.training.auto.study import Study

USUAL_HORIZON, LONGEST_HORIZON = 100, 10_000
_HORIZONS_OF_EPISODES = USUAL_HORIZON, 200, 500, 1000


class Horizon(NamedTuple):
    steps: int
    reason: str

    def decision(self, followers: Mapping[str, Any] = {}) -> Decision:
        """Return the decision on the discount, and on the `followers` that were fitted to it."""
        return Decision({"loss.gamma": 1 - 1 / self.steps, **followers}, self.reason)


AGAINST_FALLS = Horizon(2 * USUAL_HORIZON, "episodes can end early, and a shorter horizon would trade a fall for speed")
"""With the usual horizon, a robot that has learned to stay up goes on to run ever faster and to fall ever sooner."""


def choose_horizon(study: Study) -> Horizon:
    if study.takes_rewards_back:
        reason = "rewards are taken back hundreds of steps later, so a short horizon would chase gains that do not last"
        return Horizon(LONGEST_HORIZON, reason)
    if study.is_sparse:
        steps = next((each for each in _HORIZONS_OF_EPISODES if each >= study.episode_steps), _HORIZONS_OF_EPISODES[-1])
        reason = f"rewards are sparse, and must count throughout an episode of {study.episode_steps:,} steps or more"
        return Horizon(steps, reason)
    if study.pays_at_the_end:
        return Horizon(2 * USUAL_HORIZON, "the largest reward comes last, and must count well before the end")
    return Horizon(USUAL_HORIZON, "rewards come throughout an episode, and a horizon of 100 steps sees enough of them")
