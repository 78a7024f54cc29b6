"""Soft actor-critic (Haarnoja et al. 2018), with a learned temperature."""

import copy
import math
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from a3c.algorithms.base import Algorithm, Metrics, RunContext
from a3c.algorithms.replay import Batch, Replay
from a3c.algorithms.sac_gradients import actor_gradients, critic_gradients, soft_targets, temperature_gradient
from a3c.algorithms.stepper import Stepper
from a3c.config import Config
from a3c.environments import Spaces
from a3c.errors import CheckpointError, InputError
from a3c.experience import Rollout
from a3c.models.squashed import SquashedActor
from a3c.models.stacked import StackedMLP
from a3c.optim import schedule_factor
from a3c.trees import Array, map_tree, take


class SAC(Algorithm):
    policy: SquashedActor

    def __init__(self, policy: SquashedActor, config: Config, context: RunContext) -> None:
        if config.reward.normalize:
            raise InputError(f"reward.normalize: {config.algo} replays old rewards, so it needs a fixed reward.scale")
        sac, model, optim = config.sac, config.model, config.optim
        self.policy, self.config, self.context = policy, config, context
        self.max_policy_lag = int(sac.asynchronous)
        self.replay = Replay(sac.buffer_size, policy.state_features, policy.action_size)
        self.critics = StackedMLP(2, [self.replay.input_size, *model.hidden, 1], model.activation).to(context.device)
        self.target_critics = copy.deepcopy(self.critics)
        self._target_weights: list[Tensor] = list(self.target_critics.parameters())
        self.log_temperature = torch.tensor(math.log(sac.temperature), device=context.device)
        self.target_entropy = -policy.action_size if sac.target_entropy is None else sac.target_entropy
        temperature_lr = optim.lr if sac.temperature_lr is None else sac.temperature_lr
        temperature_optim = optim.model_copy(update={"lr": temperature_lr, "weight_decay": 0.0})
        self.steppers = {
            "actor": Stepper("actor", policy.body.parameters(), optim),
            "critics": Stepper("critics", self.critics.parameters(), optim),
            "temperature": Stepper("temperature", [self.log_temperature], temperature_optim),
        }
        self.rng = np.random.default_rng([config.seed, *b"sac"])
        self.gradient_updates = 0
        self._updates_owed = 0.0
        # The latest update's tensors, which are reduced only if they are logged.
        self._critic_results: tuple[Tensor, Tensor] | None = None
        self._actor_results: tuple[Tensor, Tensor] | None = None
        self._set_warm_up()

    @classmethod
    def build_policy(cls, config: Config, spaces: Spaces) -> SquashedActor:
        return SquashedActor(spaces, config.model)

    @classmethod
    def build(cls, config: Config, spaces: Spaces, context: RunContext) -> Self:
        return cls(cls.build_policy(config, spaces).to(context.device).share_memory(), config, context)

    def update(self, rollout: Rollout, progress: float = 0.0) -> Metrics:
        factor = schedule_factor(self.config.optim.schedule, progress)
        for stepper in self.steppers.values():
            stepper.scale_rate(factor)
        self.remember(rollout)
        self._set_warm_up()
        learning_steps = min(rollout.size, max(self.replay.count - self.config.sac.random_steps, 0))
        self._updates_owed += learning_steps * self.config.sac.updates_per_step
        due = int(self._updates_owed + 1e-9)
        self._updates_owed -= due
        self.learn(due)
        return {**self.metrics(), "train/learning_rate": self.config.optim.lr * factor}

    def remember(self, rollout: Rollout) -> None:
        """Store the transitions, in time-major order."""
        done = rollout.done

        def successors(seen: Array, final: Array) -> Array:
            following = seen[1:].copy()
            following[done] = final[done]
            return following

        states = self.policy.encode(take(rollout.observations, slice(-1)))
        next_states = self.policy.encode(map_tree(successors, rollout.observations, rollout.final_observations))
        actions = rollout.actions.reshape(rollout.size, -1)
        rewards = self.scaled(self.rewards_for(rollout, states, actions))
        self.replay.add(states, actions, next_states, rewards, rollout.terminated.ravel())
        if self.policy.moments is not None:
            self.policy.moments.update(self.policy.tensor(states))

    def rewards_for(self, rollout: Rollout, states: Array, actions: Array) -> Array:
        return rollout.rewards.ravel()

    def scaled(self, rewards: Array) -> Array:
        scale, clip = self.config.reward.scale, self.config.reward.clip
        return rewards * scale if clip is None else (rewards * scale).clip(-clip, clip)

    def learn(self, updates: int) -> None:
        for _ in range(updates):
            if self.context.stop.is_set():
                return
            self.gradient_update(self.sample())

    def sample(self) -> Batch:
        return self.replay.sample(self.config.sac.batch, self.rng, self.context.device)

    @torch.no_grad()
    def gradient_update(self, batch: Batch) -> None:
        sac, policy, critics = self.config.sac, self.policy, self.critics
        if policy.moments is not None:
            batch = batch._replace(
                states=policy.normalize(batch.states), next_states=policy.normalize(batch.next_states)
            )
        noise = policy.tensor(self.rng.standard_normal((2, *batch.actions.shape), np.float32))
        temperature = self.temperature()

        targets = soft_targets(policy.body, self.target_critics, batch, noise[0], temperature, self.config.loss.gamma)
        gradients, errors = critic_gradients(critics, batch, targets)
        self.steppers["critics"].step(gradients)
        self._critic_results = targets, errors

        if self.gradient_updates % sac.actor_every == 0:
            gradients, log_probs, values = actor_gradients(policy.body, critics, batch.states, noise[1], temperature)
            self.steppers["actor"].step(gradients)
            self.steppers["temperature"].step([temperature_gradient(log_probs, self.target_entropy)])
            self._actor_results = log_probs, values
        if self.gradient_updates % sac.target_every == 0:
            torch._foreach_lerp_(self._target_weights, self.steppers["critics"].parameters, sac.tau)
        self.gradient_updates += 1

    def temperature(self) -> float:
        return self.log_temperature.exp().item()

    def reset_critics(self) -> None:
        """New weights, targets and optimiser state."""
        self.critics.initialize(torch.Generator().manual_seed(int(self.rng.integers(2**32))))
        self.target_critics.load_state_dict(self.critics.state_dict())
        self.steppers["critics"].load_state_dict({"state": {}})

    def metrics(self) -> Metrics:
        metrics: Metrics = {"train/gradient_updates": self.gradient_updates, "train/temperature": self.temperature}
        if self._critic_results is None or self._actor_results is None:
            return metrics
        (targets, errors), (log_probs, values) = self._critic_results, self._actor_results
        return {
            **metrics,
            "train/batch_rewards": lambda: targets.mean().item(),
            "train/values": lambda: values.mean().item(),
            "train/entropy": lambda: -log_probs.mean().item(),
            "train/loss_value": lambda: errors.square().mean(1).sum().item(),
            "train/loss_policy": lambda: (self.temperature() * log_probs - values.amin((0, 2))).mean().item(),
        }

    def _set_warm_up(self) -> None:
        self.policy.acts_randomly.fill_(self.replay.count < self.config.sac.random_steps)

    def parts(self) -> dict[str, Any]:
        """What has a `state_dict` of its own."""
        optimizers = {f"{name}_optimizer": stepper for name, stepper in self.steppers.items()}
        return {"replay": self.replay, "critics": self.critics, "target_critics": self.target_critics, **optimizers}

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self.parts().items()} | {
            "log_temperature": self.log_temperature.item(),
            "gradient_updates": self.gradient_updates,
            "updates_owed": self._updates_owed,
            "rng": self.rng.bit_generator.state,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self.parts().items():
            try:
                part.load_state_dict(state[name])
            except RuntimeError as error:  # torch's word for a wrong shape
                raise CheckpointError(f"the checkpoint's {name} does not fit the config: {error}") from None
        self.log_temperature.fill_(state["log_temperature"])
        self.gradient_updates, self._updates_owed = state["gradient_updates"], state["updates_owed"]
        self.rng.bit_generator.state = state["rng"]
        self._set_warm_up()
