"""The base class of the algorithms that train an `ActorCritic`."""

from abc import abstractmethod
from functools import cached_property
from typing import Any, Self

from torch import Tensor
from torch.optim import Optimizer

from a3c.algorithms.base import ANY_UNITS, Algorithm, Metrics, RunContext
from a3c.algorithms.on_policy.backend import Backend
from a3c.algorithms.rewards import RunningReturns, learning_rewards
from a3c.bindings.choice import choose
from a3c.config import Config
from a3c.config.sections import LossConfig
from a3c.experience import Rollout
from a3c.models.actor_critic import ActorCritic, Scored
from a3c.models.encoders import suits_nature_cnn
from a3c.models.gradient_step import GradientStep
from a3c.models.network import require_policy_network
from a3c.models.optimizers import build_optimizer, schedule_factor
from a3c.models.precision import use_float32
from a3c.support.trees import Array, take
from a3c.vector.spaces import Spaces, has_image

ENTROPY_KEYS = ("loss.entropy_coef", "loss.entropy_schedule", "loss.entropy_final")
COMPILED_BACKEND = "a3c.algorithms.on_policy.compiled_backend:CompiledBackend"


class ActorCriticAlgorithm(Algorithm):
    """Follows the schedules and keeps the running statistics. A subclass defines `learn`, which calls `backend`."""

    student = "a3c.algorithms.imitation.on_policy:ActorCriticStudent"
    learns_by_the_batch = True
    policy: ActorCritic
    loss: LossConfig
    """The `loss` section of the config, with the entropy's weight as it is scheduled for the current update."""

    def __init__(self, model: ActorCritic, optimizer: Optimizer, config: Config) -> None:
        require_policy_network(model)
        super().__init__(model, config, vars(self).get("context") or RunContext(model.device))
        if model.device.type != "cpu":
            use_float32(model)  # a GPU learns in float32, so the workers' copies must act in it
        self.loss = config.loss
        self.gradient_step = GradientStep(model.parameters(), optimizer, config.optim.max_grad_norm)
        self.recorders = [RunningReturns(config.loss.gamma)] if config.reward.normalize else []
        self._choose()
        self._chosen_for: object = None  # the model may yet be changed before the first update

    @classmethod
    def with_context(cls, model: ActorCritic, optimizer: Optimizer, config: Config, context: RunContext) -> Self:
        """Construct it for a run. The context is set first, so that a subclass's `__init__` can already read it."""
        algorithm = cls.__new__(cls)
        algorithm.context = context
        cls.__init__(algorithm, model, optimizer, config)
        return algorithm

    @classmethod
    def build(cls, config: Config, spaces: Spaces, context: RunContext) -> Self:
        model = cls.build_policy(config, spaces).to(context.device).share_memory()
        assert isinstance(model, ActorCritic)
        return cls.with_context(
            model, build_optimizer(model.parameters(), config.optim).share_memory(), config, context
        )

    @classmethod
    def defaults(cls, spaces: Spaces) -> dict[str, Any]:
        scales = ANY_UNITS | {"reward.clip": "auto"}
        if not has_image(spaces.observation):
            return scales
        cnn = "nature" if suits_nature_cnn(spaces.observation) else "small"
        return scales | {"model.cnn": cnn, "model.hidden": [512], "model.activation": "relu", "model.shared": True}

    @classmethod
    def keys_read(cls, config: Config) -> set[str]:
        own = ("gamma", "gae_lambda", "value_coef", "normalize_advantage")
        return {"model", "optim", "reward", *ENTROPY_KEYS, *(f"loss.{name}" for name in own)}

    def update(self, rollout: Rollout, progress: float = 0.0) -> Metrics:
        rate = self.gradient_step.scale_rate(schedule_factor(self.config.optim.schedule, progress))
        scheduled = {"train/learning_rate": rate}
        self.loss = loss = self.config.loss
        if loss.entropy_schedule != "constant":
            left = schedule_factor(loss.entropy_schedule, progress)
            scheduled["train/entropy_coef"] = weight = left * loss.entropy_coef + (1 - left) * loss.entropy_final
            self.loss = loss.model_copy(update={"entropy_coef": weight})
        if self._memory_layout() != self._chosen_for:
            self._choose()
            self._chosen_for = self._memory_layout()
        if self.config.reward.normalize:
            self.backend.update_return_moments(rollout.extras["running_returns"])
        metrics = self.learn(rollout, learning_rewards(rollout, self.config.reward, self.policy.return_moments))
        # This comes last, so that the update saw the observations standardised as the workers saw them.
        if self.config.model.normalize_observations:
            self.backend.update_observation_moments(take(rollout.observations, slice(-1)))
        return {**metrics, **scheduled}

    @abstractmethod
    def learn(self, rollout: Rollout, rewards: Array) -> Metrics:
        """Learn from `rollout`. `rewards` [T, B] are its own, scaled and clipped as `reward.*` says."""

    def extra_loss(self, batch: Scored) -> Tensor | None:
        """Return a scalar to add to the loss of each gradient step. A subclass may override this."""
        return None

    def unroll(self, rollout: Rollout) -> tuple[Scored, Array]:
        """Run the model over a rollout, for the torch backend. Returns what `ActorCritic.unroll` does."""
        return self.policy.unroll(rollout)

    @cached_property
    def backend(self) -> Backend:
        """The object that does the arithmetic. It is built on first use, and again after `close`."""
        return self.choice.form_of(Backend, self.compiled_backend)(self)

    def _choose(self) -> None:
        ActorCriticAlgorithm.close(self)  # a subclass's `close` may release more than the backend
        self.choice = choose(self.config.compiled, self.policy, self, self.gradient_step.optimizer)

    def _memory_layout(self) -> object:
        """Describe what sharing, moving or freezing tensors between updates changes, which a kernel would miss."""
        weights, optimizer = self.policy.weights(), self.gradient_step.optimizer
        moments = next(iter(optimizer.state.values())).values() if self.choice.learning else ()
        addresses = [tensor.data_ptr() for tensor in (*weights, optimizer.param_groups[0]["params"][0], *moments)]
        return addresses, len(optimizer.param_groups), [tensor.requires_grad for tensor in weights]

    def __getstate__(self) -> dict[str, Any]:
        """Leave the backend out, because it is bound to this process's memory."""
        return {name: value for name, value in vars(self).items() if name != "backend"} | {"_chosen_for": None}

    def state_dict(self) -> dict[str, Any]:
        return {"optimizer": self.gradient_step.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.gradient_step.load_state_dict(state["optimizer"])

    def close(self) -> None:
        if backend := vars(self).pop("backend", None):
            backend.close()
