"""What off-policy algorithms share: the replay buffer, the warm-up, the update budget, and checkpoints."""

from abc import abstractmethod
from collections.abc import Iterable
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import torch
from gymnasium import spaces as gym_spaces
from torch import Tensor, nn

from a3c.algorithms.base import ANY_UNITS, Algorithm, Metrics, RunContext
from a3c.algorithms.off_policy.attributes import parts_of, restore_attributes, save_attributes, values_of
from a3c.algorithms.off_policy.backend import Backend, ReplayBatch
from a3c.algorithms.off_policy.hindsight.relabelling import Hindsight
from a3c.algorithms.off_policy.n_step import NStepReturns
from a3c.algorithms.off_policy.replay import ReplayBuffer
from a3c.algorithms.off_policy.replay_rewards import ReplayRewards
from a3c.algorithms.off_policy.settings import OffPolicySettings
from a3c.algorithms.off_policy.warm_up import longer_search, should_search_on, warm_up_noise_steps
from a3c.config import Config
from a3c.config.base import IdleKeys, Settings
from a3c.config.sections import OptimConfig
from a3c.errors import InputError
from a3c.experience import Rollout
from a3c.models.gradient_step import GradientStep, gradient_step_for
from a3c.models.network import PolicyNetwork
from a3c.models.off_policy import Critics, ExploringNetwork, NoisyActor, OffPolicyNetwork, QNetwork
from a3c.models.optimizers import schedule_factor
from a3c.support.trees import Array
from a3c.tracking.budget import Budget
from a3c.vector import Spaces
from a3c.vector.actions import is_continuous

_BATCHES_A_DRAW = 32  # NumPy takes little longer to sum the returns of many batches than of one


class OffPolicy(Algorithm):
    """The base of algorithms that learn from a replay buffer. A subclass builds its networks, and defines `learn`.

    This class stores the transitions, acts randomly during the warm-up, scales the rewards, relabels any goals, and
    calls `learn` as often as the settings say. Checkpoints hold every attribute that is a tensor or has a `state_dict`,
    such as a module or an optimiser, and those in a list, tuple or dict. They also hold each number or array that
    learning has changed.

    Args:
        policy: The network that `build_policy` made. Its `body` maps states to actions, or to the actions' values.
        config: The run's config.
        context: The run's device, folder and stop event.
    """

    Settings: ClassVar[type[Settings]] = OffPolicySettings
    action_space: ClassVar[type[gym_spaces.Box] | type[gym_spaces.Discrete[Any]]] = gym_spaces.Box
    """The kind of actions that the algorithm learns. A Dict or Tuple of Boxes counts as one Box."""
    reads_masks: ClassVar[bool] = False
    reference_backend: ClassVar[type[Backend]] = Backend
    policy: OffPolicyNetwork

    def __init__(self, policy: PolicyNetwork, config: Config, context: RunContext) -> None:
        if not isinstance(policy, OffPolicyNetwork):
            raise InputError("build_policy must return the network of super().build_policy; replace only its body")
        super().__init__(policy, config, context)
        self.replay_settings = settings = self.read_settings(config, OffPolicySettings)
        self.max_policy_lag = int(settings.asynchronous)
        action_columns = policy.action_size if self.action_space is gym_spaces.Box else 1
        size_key = f"{self.section_of(OffPolicySettings)}.buffer_size"
        self.replay = ReplayBuffer(settings.buffer_size, policy.state_features, action_columns, size_key)
        self.replay_rewards = ReplayRewards(config.reward, self.replay)
        self.n_step_returns = NStepReturns(settings.buffer_size, settings.n_steps, config.loss.gamma)
        self.large_buffers = {"replay": self.replay}
        self.hindsight: Hindsight | None = None
        if settings.hindsight and policy.spaces.has_goals and self.may_see_rewards:
            self.hindsight = hindsight = Hindsight(
                policy.spaces, settings.hindsight, self.replay, self.replay_rewards, settings.n_steps, config.loss.gamma
            )
            self.relabels_goals, self.recorders = True, [hindsight.labeller]
            self.large_buffers = {"replay": self.replay, **hindsight.labels}
        self.rng = np.random.default_rng([config.seed, *b"sac"])  # the suffix separates it from the run's other streams
        self.gradient_updates = 0
        self._optimizers: list[GradientStep] = []
        self._updates_owed = self._spare_updates = 0.0
        self._latest: dict[str, Any] = {}
        self._searched_steps = 0
        self._first_values: dict[str, Any] = {}

    @abstractmethod
    def learn(self, batch: ReplayBatch) -> Metrics:
        """Make one gradient update on `batch`, and return the metrics to log."""

    def exploration(self) -> float:
        """Return epsilon for Discrete actions, or the noise's standard deviation for Box actions in -1..1."""
        return 0.1

    def make_critics(self, count: int) -> Critics:
        """Return `count` Q networks as one module, for Box actions: `critics(states, actions)` is [count, N]."""
        model = self.config.model
        return Critics(count, [self.replay.input_size, *model.value_widths, 1], model.activation).to(self.policy.device)

    def make_optimizer(self, parameters: Iterable[Tensor], name: str, **changes: float) -> GradientStep:
        """Return an optimiser whose `step(loss)` takes the gradient for `parameters`, clips it, and applies it.

        Args:
            parameters: The tensors to train.
            name: What they are, such as "actor", for the error that a loss which is not finite raises.
            **changes: Values that replace those of `optim.*`, such as `lr=1e-4`.
        """
        optim = OptimConfig.model_validate(dict(self.config.optim) | changes)
        self._optimizers.append(gradient_step_for(parameters, optim, f"loss of the {name}"))
        return self._optimizers[-1]

    @staticmethod
    @torch.no_grad()
    def soft_update(target: nn.Module, source: nn.Module, tau: float) -> None:
        """Move each parameter of `target` the share `tau` of the way to that of `source` (Polyak averaging)."""
        for old, new in zip(target.parameters(), source.parameters(), strict=True):
            old.lerp_(new, tau)

    @classmethod
    def settle(cls, config: Config) -> Config:
        if not issubclass(cls.Settings, OffPolicySettings) and cls.section_of(OffPolicySettings) == cls.settings_key:
            raise InputError(f"algo: {cls.__name__}.Settings must be a subclass of a3c.OffPolicySettings")
        return super().settle(config)

    @classmethod
    def defaults(cls, spaces: Spaces) -> dict[str, Any]:
        model = {"model.hidden": [128, 128], "model.activation": "relu"}
        optim = {"optim.lr": 1e-3, "optim.max_grad_norm": None}
        return ANY_UNITS | {"workers.envs": 4, "rollout.steps": 4} | model | optim

    @classmethod
    def keys_read(cls, config: Config) -> set[str]:
        model = {"model.hidden", "model.activation"}
        model |= {"model.normalize_observations", "model.normalize_epsilon", "model.normalize_sparse"}
        critics = {"model.value_hidden"} if cls.action_space is gym_spaces.Box else set()
        return {"optim", "reward", "loss.gamma"} | model | critics

    @classmethod
    def build_policy(cls, config: Config, spaces: Spaces) -> OffPolicyNetwork:
        return (NoisyActor if is_continuous(spaces.action) else QNetwork)(spaces, config.model)

    @classmethod
    def build(cls, config: Config, spaces: Spaces, context: RunContext) -> Self:
        if not issubclass(gym_spaces.Box if is_continuous(spaces.action) else type(spaces.action), cls.action_space):
            kind = cls.action_space.__name__
            raise InputError(f"{config.algo} needs a {kind} action space, and this env has {spaces.action}; use ppo")
        if spaces.masked and not cls.reads_masks:
            raise InputError(f"{config.algo} does not read action masks, and this env has them; use dqn, ppo or a3c")
        algorithm = super().build(config, spaces, context)
        # These two wait for a subclass's `__init__`, whose attributes they read.
        algorithm._first_values = values_of(algorithm)
        algorithm._set_exploration()
        return algorithm

    def idle_keys(self) -> IdleKeys:
        section = self.section_of(OffPolicySettings)
        spare, key = f"{section}.spare_updates_per_step", f"{section}.hindsight"
        yield not self.replay_settings.asynchronous, spare, f"{section}.asynchronous is false"
        yield self.config.workers.count == 0, spare, "the learner steps the envs itself, and so never waits"
        yield not self.may_see_rewards, key, f"{self.config.algo} must not act on the env's compute_reward"
        yield self.policy.spaces.goals is None, key, "the observations have no achieved_goal and desired_goal"

    def config_warnings(self) -> Iterable[str]:
        section, steps = self.section_of(OffPolicySettings), self.config.rollout.steps
        if self.replay_settings.n_steps > steps:
            yield f"{section}.n_steps counts as {steps}, since a return ends with its rollout"
        goals = self.policy.spaces.goals
        if goals and goals.obstacle and self.replay_settings.hindsight and self.may_see_rewards:
            yield f"the env's goals are not relabelled in hindsight, because {goals.obstacle}"

    @property
    def warm_up_steps(self) -> int:
        """The number of random steps before learning starts. It grows while a sparse reward is searched for."""
        return self.replay_settings.random_steps + self._searched_steps

    def why_untrained(self) -> str | None:
        if self.replay.count > (warm_up := self.warm_up_steps) or self.gradient_updates:
            return None
        key = f"{self.section_of(OffPolicySettings)}.random_steps"
        return f"the run ended within its {warm_up:,} random steps: raise {Budget.of(self.config).key}, or lower {key}"

    def update(self, rollout: Rollout, progress: float = 0.0) -> Metrics:
        settings, factor = self.replay_settings, schedule_factor(self.config.optim.schedule, progress)
        for optimizer in self._optimizers:
            optimizer.scale_rate(factor)
        was_warming_up = self.replay.count < self.warm_up_steps
        self.remember(rollout)
        if was_warming_up and self.replay.count >= self.warm_up_steps:
            self._prolong_warm_up(progress)
        self._update_reward_scale(self.replay_rewards.factor, measure=True)
        steps_after_warm_up = min(rollout.size, max(self.replay.count - self.warm_up_steps, 0))
        self._updates_owed += steps_after_warm_up * settings.updates_per_step
        due = int(self._updates_owed + 1e-9)  # ten tenths add up to a little less than 1
        self._updates_owed -= due
        self._spare_updates += steps_after_warm_up * settings.spare_updates_per_step
        self.make_updates(due)
        self._set_exploration()
        return {**self.metrics(), "train/learning_rate": self.config.optim.lr * factor}

    def learn_while_waiting(self) -> bool:
        settings = self.replay_settings
        if self._spare_updates < 1 or not settings.asynchronous or self.context.stop.is_set():
            return False
        self._spare_updates -= 1
        # This bypasses `make_updates`, to which a subclass adds its work for each rollout, such as asking for labels.
        self.learn_from(self.replay.draw(settings.batch, self.rng)[None])
        return True

    def preload(self, rollout: Rollout) -> None:
        """Store transitions that no worker collected, such as a teacher's, without learning from them yet."""
        self.remember(rollout)
        self._update_reward_scale(self.replay_rewards.factor, measure=True)
        self._set_exploration()

    def remember(self, rollout: Rollout) -> None:
        """Store the rollout's transitions in time-major order, and update the statistics of states and rewards."""
        seen = self.policy.encode(rollout.observations)
        states, next_states = seen[: rollout.size], seen[rollout.width :]
        if (done := rollout.done).any():
            next_states = np.where(done.reshape(-1, 1), self.policy.encode(rollout.final_observations), next_states)
        actions = rollout.actions.reshape(rollout.size, -1)
        rewards = self.replay_rewards.to_store(self.rewards_to_store(rollout, states, actions))
        self.n_step_returns.add(done, self.replay.count)
        self.replay.add(states, actions, next_states, rewards, rollout.terminated.ravel())
        if self.hindsight:
            self.hindsight.add(rollout)
            states = self.hindsight.with_achieved_goals(states, next_states)
        self.backend.update_moments(states)

    def rewards_to_store(self, rollout: Rollout, states: Array, actions: Array) -> Array:
        """Return the unscaled reward of each new transition."""
        return rollout.rewards.ravel()

    def learning_rewards(self, indices: Array) -> Array:
        """Return the rewards to learn from, for those rows of the replay buffer."""
        return self.replay_rewards.at(indices)

    def make_updates(self, count: int) -> None:
        """Make `count` gradient updates, each on a new batch, or fewer if the run is asked to stop."""
        for done in range(0, count, _BATCHES_A_DRAW):
            if self.context.stop.is_set():
                return
            batches = min(count - done, _BATCHES_A_DRAW)
            self.learn_from(self.replay.draw(batches * self.replay_settings.batch, self.rng).reshape(batches, -1))

    def learn_from(self, batches: Array) -> None:
        """Make a gradient update on each row of `batches`, which holds indices of the replay buffer."""
        returns = self.n_step_returns.starting_at(batches.ravel(), self.learning_rewards)
        if self.hindsight:
            returns = self.hindsight.mixed_into(returns, self.rng)
        for start in range(0, batches.size, size := batches.shape[1]):
            if (metrics := self.backend.learn(returns.part(slice(start, start + size)))) is None:
                raise InputError(f"algo: {type(self).__name__}.learn must return a dict of metrics, which may be empty")
            self._latest |= metrics
            self.gradient_updates += 1
            if self.context.stop.is_set():
                return

    def metrics(self) -> Metrics:
        return {"train/gradient_updates": self.gradient_updates, **self._latest}

    def _prolong_warm_up(self, progress: float) -> None:
        goals_teach = self.hindsight and self.hindsight.has_signal
        if self.may_see_rewards and not goals_teach and should_search_on(self.replay, self.replay_settings, progress):
            self._searched_steps = longer_search(self.replay, self.replay_settings)

    def _set_exploration(self) -> None:
        is_warming_up, noise_steps = self.replay.count < self.warm_up_steps, self.replay_settings.noise_steps
        if is_warming_up:
            noise_steps = warm_up_noise_steps(self.replay) if self.may_see_rewards else 1
        self.policy.acts_randomly.fill_(is_warming_up)
        self.policy.noise_steps.fill_(noise_steps)
        if isinstance(self.policy, ExploringNetwork):
            self.policy.exploration.fill_(self.exploration())

    def _update_reward_scale(self, earlier_factor: float | None, measure: bool) -> None:
        """Measure the rewards' size if asked to, and rescale the values if their factor is no longer the same."""
        if measure and self.replay.count > self.warm_up_steps:  # the first few rewards say little
            self.replay_rewards.measure()
        factor = self.replay_rewards.factor
        if factor and earlier_factor and factor != earlier_factor and self.critics_know_rewards:
            self.rescale_values(factor / earlier_factor)

    @property
    def critics_know_rewards(self) -> bool:
        """Whether the critics have learned from the stored rewards."""
        return self.gradient_updates > 0

    def rescale_values(self, ratio: float) -> None:
        """Keep the critics right when all rewards are multiplied by `ratio`, as in Pop-Art (van Hasselt 2016)."""
        modules = [part for part in parts_of(self).values() if isinstance(part, nn.Module)]
        for critics in {each for module in modules for each in module.modules() if isinstance(each, Critics)}:
            critics.rescale(ratio)

    def state_dict(self) -> dict[str, Any]:
        return save_attributes(self, self._first_values) | {
            "gradient_updates": self.gradient_updates,
            "updates_owed": self._updates_owed,
            "links": self.n_step_returns.links.state_dict(),
            "rng": self.rng.bit_generator.state,
            **self.replay_rewards.state_dict(),
            **(self.hindsight.state_dict() if self.hindsight else {}),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        restore_attributes(self, state, self.policy.device)
        if "links" in state:  # runs from before n-step returns have none
            self.n_step_returns.links.load_state_dict(state["links"])
        if self.hindsight:
            self.hindsight.load_state_dict(state)
        self.gradient_updates, self._updates_owed = state["gradient_updates"], state["updates_owed"]
        self.rng.bit_generator.state = state["rng"]
        earlier_factor = self.replay_rewards.load_state_dict(state, self.context.run_dir)
        self._update_reward_scale(earlier_factor, measure=self.replay_rewards.factor is None)
        self._set_exploration()

    @cached_property
    def backend(self) -> Backend:
        """The object that does the arithmetic. It is built on first use, when the subclass's networks exist."""
        return self.choice.form_of(self.reference_backend, self.compiled_backend)(self)

    def close(self) -> None:
        self.backend.close()
