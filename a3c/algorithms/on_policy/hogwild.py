"""The original A3C: A2C's update, made by each worker on the shared model."""

import time
from collections.abc import Callable

import torch
from filelock import FileLock
from torch.optim import Optimizer

from a3c.algorithms.base import resolve
from a3c.algorithms.batching import Batcher
from a3c.algorithms.on_policy.a2c import A2C
from a3c.algorithms.on_policy.base import COMPILED_BACKEND
from a3c.config import Config
from a3c.config.base import Settings
from a3c.errors import InputError
from a3c.experience import Rollout, WorkerUpdate
from a3c.models.actor_critic import ActorCritic, Encoded, Scored
from a3c.models.network import ArrayForward
from a3c.models.precision import wide_layers
from a3c.support.memory import move_into
from a3c.support.trees import Array, Tree, map_tree
from a3c.vector.spaces import has_image

_METRICS_EVERY_SECONDS = 0.05


class HogwildSettings(Settings):
    """The `hogwild.*` keys."""

    lock: bool = False
    """Let only one worker at a time step the shared optimiser."""


class Hogwild(A2C):
    """Each worker computes A2C's gradient on its own rollout, and steps the shared optimiser without waiting.

    This is the arrangement of "Asynchronous Methods for Deep Reinforcement Learning" (Mnih et al. 2016), which takes
    its lock-free steps from "Hogwild!" (Recht et al. 2011). Name it, or a subclass, as a run's `algo`.

    Args:
        model: The `ActorCritic` to train, in shared memory.
        optimizer: A `SharedAdam` or `SharedRMSprop` over all of the model's parameters, in shared memory.
        config: The run's config. Its `hogwild`, `loss`, `reward` and `optim` sections shape the update.
    """

    Settings = HogwildSettings
    compiled_backend = COMPILED_BACKEND
    max_policy_lag = 3  # workers wait only to be counted, so let them run well ahead

    def __init__(self, model: ActorCritic, optimizer: Optimizer, config: Config) -> None:
        super().__init__(model, optimizer, config)
        self._encoded_steps: list[list[Encoded]] = []

    @classmethod
    def settle(cls, config: Config) -> Config:
        if config.workers.backend == "ray":
            raise InputError("algo: hogwild needs shared memory, so workers.backend must be local; on Ray use a3c")
        if config.device not in ("cpu", "auto"):
            raise InputError("algo: hogwild learns in its workers, on the CPU, so device must be cpu")
        return super().settle(config).updated({"device": "cpu"})

    def worker_trainer(self) -> "_Trainer":
        return _Trainer(self)

    def act_and_keep(self, observations: Tree, state: Array) -> tuple[Array, Array]:
        """Compute the policy's outputs and next state, and keep the encoders' results for the next `unroll`.

        A worker learns with the weights that it acted with, so the convolutions and the layer after them run once.
        """
        if not self._encoded_steps:
            self._hold_weights(True)
        self._encoded_steps.append(encoded := self.policy.encode(map_tree(torch.from_numpy, observations)))
        with torch.no_grad():
            outputs, _, following = self.policy.from_encoded(encoded, torch.tensor(state))
        return outputs.numpy(), following.numpy()

    def unroll(self, rollout: Rollout) -> tuple[Scored, Array]:
        kept, self._encoded_steps = self._encoded_steps, []
        by_trunk = [Encoded(*map(torch.cat, zip(*steps, strict=True))) for steps in zip(*kept, strict=True)]
        unrolled = self.policy.unroll(rollout, by_trunk or None)
        self._hold_weights(False)
        return unrolled

    def _hold_weights(self, is_held: bool) -> None:
        for layer in wide_layers(self.policy):
            layer.hold_weights(is_held)


class _Trainer:
    """Trains within a worker. `shared` is the main process's algorithm, whose model and optimiser are shared."""

    def __init__(self, shared: Hogwild) -> None:
        self._shared, run_dir = shared, shared.context.run_dir
        locks = shared.read_settings(shared.config, HogwildSettings).lock
        self._lock_file = run_dir.resolve() / ".update.lock" if locks and run_dir else None
        self._own: Hogwild | None = None

    def open(self, weights: Array, heartbeat: Callable[[], None]) -> ArrayForward | None:
        shared, self._weights, self._heartbeat = self._shared, weights, heartbeat
        # The acting copy must stay in evaluation mode, so a second module is laid over its memory.
        model, optimizer = shared.policy.acting_copy().train(), shared.gradient_step.optimizer
        move_into(torch.from_numpy(weights), model.weights())
        self._own = shared.with_context(model, optimizer, shared.config, shared.context)
        self._own.gradient_step.base_rates = shared.gradient_step.base_rates
        if self._lock_file:
            # The operating system releases a file lock when its holder is killed.
            self._own.gradient_step.lock = FileLock(self._lock_file, poll_interval=1e-4)
        self._shared_weights = shared.policy.flatten()
        learned = next(parameter for parameter in shared.policy.parameters() if parameter.requires_grad)
        self._shared_step = optimizer.state[learned]["step"].numpy()
        self._statistics = slice(sum(parameter.numel() for parameter in model.parameters()), None)
        self._batcher = Batcher(shared.config.rollout.batch)
        self._metrics_due = 0.0
        return self._own.act_and_keep if _may_keep_convolutions(model, shared.config) else None

    def refresh(self) -> None:
        self._weights[:] = self._shared_weights
        self._acted_at = int(self._shared_step)

    def train(self, rollout: Rollout, progress: float) -> list[WorkerUpdate]:
        assert self._own is not None
        updates, now = [], time.perf_counter()
        for index, batch in enumerate(self._batcher.add([rollout])):
            if index:
                self._weights[:] = self._shared_weights
            metrics = self._own.update(batch, progress)
            # Running statistics have no gradient, so they are written back. The last writer wins.
            self._shared_weights[self._statistics] = self._weights[self._statistics]
            reported = {}
            if now >= self._metrics_due:
                self._metrics_due = now + _METRICS_EVERY_SECONDS
                lag = max(0, int(self._shared_step) - self._acted_at - 1)
                reported = resolve({**metrics, "train/policy_lag": lag})
            updates.append(WorkerUpdate(batch.size, reported))
            self._heartbeat()
        return updates

    def close(self) -> None:
        if self._own:
            self._own.close()


def _may_keep_convolutions(model: ActorCritic, config: Config) -> bool:
    """Say whether `act_and_keep` is safe: it needs a built-in CNN, and an update on exactly one rollout."""
    is_built_in = not (config.model.encoder or model._has_own_forward()) and type(model) is ActorCritic
    return (
        is_built_in and not model.reads_inputs and has_image(model.spaces.observation) and config.rollout.batch is None
    )
