"""SAC's gradient update through the kernels."""

from a3c.algorithms.off_policy.backend import Backend
from a3c.algorithms.off_policy.n_step import Returns
from a3c.algorithms.off_policy.sac import SAC
from a3c.bindings.inputs import plain_features, standardized
from a3c.bindings.layout import Layout, Rows, for_learning
from a3c.bindings.learning import Teams, compiled_merge, flat, kernel_optimizer
from a3c.bindings.policies import squashed_actor
from a3c.kernels import sac as kernel
from a3c.kernels import tables
from a3c.models.gradient_step import require_finite
from a3c.support.trees import Array


class CompiledSAC(Backend):
    """Makes the update of `SAC.learn` in one kernel, straight from the replay buffer's array."""

    algorithm: SAC

    def __init__(self, sac: SAC) -> None:
        super().__init__(sac)
        actor, critics = sac.policy, sac.critics
        states, axes = actor.state_features, actor.action_size
        layout = Layout(actor.weights(), states + axes + 2)
        inputs = plain_features(range(states + axes))
        next_states = plain_features(range(states + axes, 2 * states + axes))
        standardized(inputs[:states], actor.moments, layout)
        standardized(next_states, actor.moments, layout)
        squashed_actor(actor, layout, Rows(0, states))
        actor_layers = for_learning(layout.take_layers())

        layout = Layout(list(critics.parameters()), layout.rows)
        for member in range(2):
            value = Rows(states + axes + member, 1)
            layout.stacked(critics, member, Rows(0, states + axes), [(value, tables.IDENTITY)])
        layers = layout.take_layers()
        # The actor's loss needs the critics' gradient by the action alone, so this copy skips the state's rows.
        by_action, first = layers.copy(), layers["source"] == 0
        by_action["weight"][first] += states * layers["input_stride"][first]
        by_action["source"][first], by_action["inputs"][first] = states, axes

        self._networks = kernel.Networks(
            inputs,
            next_states,
            actor_layers,
            flat(actor.weights()),
            for_learning(layers),
            for_learning(by_action, down_to=[states]),
            flat(list(sac.target_critics.parameters())),
        )
        optimizers = sac.critics_optimizer, sac.actor_optimizer, sac.temperature_optimizer
        self._names, self._optimizers = [each.name for each in optimizers], list(map(kernel_optimizer, optimizers))
        self._teams = Teams(max(len(optimizer().weights) for optimizer in self._optimizers), layout.rows)
        self._merge = None if actor.moments is None else compiled_merge(actor.moments)

    def update_moments(self, states: Array) -> None:
        if self._merge:
            self._merge(states)

    def learn(self, returns: Returns) -> dict[str, float]:
        sac, size = self.algorithm, len(returns.rows)
        noise, trains_actor, tau = sac.plan_update(size)
        batch = kernel.Batch(*returns.located(sac.replay.data), returns.rewards, returns.discounts, noise)
        settings = kernel.Settings(float(sac.target_entropy), trains_actor, tau)
        team = self._teams.fitting(size, 2 * size)
        optimizers = kernel.Optimizers(*(optimizer() for optimizer in self._optimizers))
        part, loss, norm = team.run(kernel.update, self._networks, batch, settings, optimizers)
        require_finite(loss, norm, self._names[part])
        totals = team.totals()
        means = {"train/batch_rewards": totals[kernel.TARGETS], "train/loss_value": totals[kernel.CRITIC_LOSS]}
        if trains_actor:
            means["train/values"], means["train/entropy"] = totals[kernel.VALUES], -totals[kernel.LOG_PROBS]
            means["train/loss_policy"] = totals[kernel.ACTOR_LOSS]
        return means

    def close(self) -> None:
        self._teams.close()
