"""DQN's gradient update through the kernels."""

import numpy as np

from a3c.algorithms.off_policy.dqn import DQN, DQNBackend
from a3c.algorithms.off_policy.n_step import Returns
from a3c.bindings.inputs import plain_features, standardized
from a3c.bindings.layout import Layout, Rows, for_learning
from a3c.bindings.learning import Teams, compiled_merge, flat, kernel_optimizer
from a3c.bindings.policies import q_network
from a3c.kernels import dqn as kernel
from a3c.models.gradient_step import require_finite
from a3c.support.trees import Array


class CompiledDQN(DQNBackend):
    """Makes the update of `DQN.learn` in one kernel, straight from the replay buffer's array."""

    def __init__(self, dqn: DQN) -> None:
        super().__init__(dqn)
        policy, size = dqn.policy, dqn.policy.state_features
        layout = Layout(policy.weights(), size)
        states, next_states = (
            standardized(plain_features(range(first, first + size)), policy.moments, layout) for first in (0, size + 1)
        )
        q_network(policy, layout, Rows(0, size))
        weights = flat(policy.weights()), flat(list(dqn.target.parameters()))
        self._network = kernel.Network(states, next_states, for_learning(layout.take_layers()), *weights)
        self._masks = np.zeros((0, 0), np.bool_) if dqn.next_masks is None else dqn.next_masks.data
        self._optimizer = kernel_optimizer(dqn.optimizer)
        self._teams = Teams(len(self._optimizer().weights), layout.rows)
        self._merge = None if policy.moments is None else compiled_merge(policy.moments)

    def update_moments(self, states: Array) -> None:
        if self._merge:
            self._merge(states)

    def learn(self, returns: Returns) -> dict[str, float]:
        dqn, size = self.algorithm, len(returns.rows)
        # The kernel finds a mask and a next state by the same index.
        masks = self._masks[returns.last_rows] if returns.transitions is not None and self._masks.size else self._masks
        batch = kernel.Batch(*returns.located(dqn.replay.data), returns.rewards, returns.discounts, masks)
        team = self._teams.fitting(size, size)
        loss, norm = team.run(kernel.update, self._network, batch, self._optimizer(), dqn.config.dqn.tau)
        require_finite(loss, norm, dqn.optimizer.name)
        totals = team.totals()
        means = {"train/batch_rewards": totals[kernel.TARGETS], "train/values": totals[kernel.VALUES]}
        return means | {"train/loss_value": loss}

    def close(self) -> None:
        self._teams.close()
