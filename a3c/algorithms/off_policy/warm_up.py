"""Turn the random steps before learning into a search, where the rewards are too sparse to learn from at once."""

from a3c.algorithms.off_policy.replay import ReplayBuffer
from a3c.algorithms.off_policy.settings import OffPolicySettings
from a3c.algorithms.off_policy.sparse_rewards import EXACTLY, NEARLY, count_finds, pays_only_for_actions

_SEARCH_NOISE_STEPS = 100
_ENOUGH_FINDS = 10
_SEARCH_SHARE_OF_RUN = 0.3
_SEARCH_GROWTH = 1.2


def warm_up_noise_steps(replay: ReplayBuffer) -> int:
    """Return for how long a random action may be held. Long holds find a distant reward, but halved HalfCheetah's."""
    return _SEARCH_NOISE_STEPS if pays_only_for_actions(replay, NEARLY) else 1


def should_search_on(replay: ReplayBuffer, settings: OffPolicySettings, progress: float) -> bool:
    """Return whether there is nothing to learn from yet. Without updates, further random steps cost little."""
    is_allowed = replay.count < settings.random_steps + settings.search_steps and progress < _SEARCH_SHARE_OF_RUN
    # A dense reward may be small beside the control cost, as in Reacher, and can still be learned from at once.
    return is_allowed and pays_only_for_actions(replay, EXACTLY) and count_finds(replay) < _ENOUGH_FINDS


def longer_search(replay: ReplayBuffer, settings: OffPolicySettings) -> int:
    """Return the number of steps beyond `random_steps` after which the buffer is looked at again."""
    return min(int(_SEARCH_GROWTH * replay.count) - settings.random_steps, settings.search_steps)
