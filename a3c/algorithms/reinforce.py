"""REINFORCE (Williams 1992): make each action more likely in proportion to the return that came with it."""

from itertools import accumulate

import numpy as np

from a3c.algorithms.base import Metrics
from a3c.algorithms.episodes import Steps, join
from a3c.algorithms.episodic import EpisodicAlgorithm
from a3c.algorithms.losses import policy_gradient_loss
from a3c.trees import Array, map_tree


def step_weights(rewards: Array, gamma: float, kind: str) -> Array:
    """For each step of one episode, the discounted rewards from there on (`to_go`) or from the start (`total`)."""
    backwards = accumulate(rewards[::-1].tolist(), lambda later, reward: reward + gamma * later)
    to_go = np.array(list(backwards)[::-1], np.float32)
    return to_go if kind == "to_go" else np.full_like(to_go, to_go[0])


class Reinforce(EpisodicAlgorithm):
    def episodes_a_batch(self) -> int:
        return self.config.reinforce.episodes

    def learn_from(self, episodes: list[Steps]) -> Metrics:
        settings, loss, policy = self.config.reinforce, self.config.loss, self.policy
        steps = join(episodes)
        returns = np.concatenate([step_weights(episode.rewards, loss.gamma, settings.weight) for episode in episodes])
        if settings.baseline == "value":
            log_probs, entropies, values = policy.score(*(map_tree(policy.tensor, field) for field in steps[:3]))
            advantages = returns - values.numpy(force=True)
        else:
            log_probs, entropies = self.score(steps)
            advantages = returns - returns.mean() if settings.baseline == "mean" else returns
        metrics = {"train/batch_rewards": float(returns.mean()), "train/advantage": float(advantages.mean())}
        if loss.normalize_advantage:
            advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)

        loss_policy = policy_gradient_loss(log_probs, policy.tensor(advantages))
        if settings.baseline == "value":
            return {**metrics, **self.descend(loss_policy, values, returns, entropies)}
        return {**metrics, **self.minimize(loss_policy, entropies)}
