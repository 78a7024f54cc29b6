"""What an algorithm does to start from a teacher: clone its actions, and then teach the critic what they earn."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, TypeAlias

import numpy as np
from torch import Tensor

from a3c.algorithms.base import Algorithm
from a3c.algorithms.imitation.episodes import Episodes
from a3c.algorithms.imitation.minibatches import Minibatches
from a3c.config.sections import OptimConfig
from a3c.models.gradient_step import GradientStep, gradient_step_for
from a3c.models.optimizers import schedule_factor
from a3c.support.threads import one_torch_thread
from a3c.vector.spaces import Spaces, has_image

Pace: TypeAlias = Callable[[int], Iterator[float]]
"""Given a number of steps, yields the progress (0..1) before each. It yields fewer if time runs out."""

_RATE, _RATE_FOR_IMAGES = 1e-3, 2.5e-4
_MOST_GROWTH_OF_RATE = 4
"""The rate doubles only as rounds fail. A high one saturates the layers, and the clone is then slow to improve."""
_REHEARSAL_SHARE_OF_RATE = 0.5


class Student(ABC):
    """Fits an algorithm's policy to a teacher's actions, by behavioural cloning (Pomerleau 1991).

    It trains the algorithm's own weights in place, in torch and with an optimiser of its own. So the algorithm's
    updates stay as they are, and compiled. An algorithm names its subclass as `student`.
    """

    most_rehearsals: ClassVar[float]
    """The cloning steps for each env step that hold the policy to the teacher against the algorithm's updates."""

    def __init__(self, algorithm: Algorithm) -> None:
        self.algorithm, self.policy, self.config = algorithm, algorithm.policy, algorithm.config
        self.rng = np.random.default_rng([self.config.seed, *b"imitation"])
        self._cloning = self.make_optimizer("cloning loss")

    @classmethod
    def defaults(cls, spaces: Spaces) -> dict[str, Any]:
        """Return the values that suit a cloned policy, for keys that the user has not set."""
        return {}

    @abstractmethod
    def observe(self, episodes: Episodes) -> None:
        """Take in steps that were played, by anyone, as the algorithm's running statistics or its replay need them."""

    @abstractmethod
    def cloning_loss(self, outputs: Tensor, actions: Tensor, masks: Tensor | None) -> Tensor:
        """Return the loss of the policy's `outputs`, given the teacher's `actions`."""

    def noise_loss(self, outputs: Tensor) -> Tensor | float:
        """Return a loss that sets the noise with which the clone explores. Only `fit` adds it, not `rehearse`."""
        return 0.0

    @abstractmethod
    def warm_up_critic(self, played: Episodes, pace: Pace) -> None:
        """Fit the critic to the clone, which `played`. An untrained critic's first updates would undo the cloning."""

    def make_optimizer(self, name: str) -> GradientStep:
        rate = _RATE_FOR_IMAGES if has_image(self.policy.spaces.observation) else _RATE
        trained = [parameter for parameter in self.policy.parameters() if parameter.requires_grad]
        return gradient_step_for(trained, OptimConfig(lr=rate), name)

    def study(self, demonstrations: Episodes) -> None:
        """Clone from `demonstrations` from now on."""
        self.demonstrations = Minibatches(self.policy, demonstrations, self.rng)

    def fit(self, pace: Pace, round_number: int) -> None:
        """Take a round of cloning steps, at a learning rate that falls to zero. Each round is twice the one before."""
        effort = 2**round_number
        for progress in pace(effort * self.config.imitation.updates):
            self._cloning.scale_rate(min(effort, _MOST_GROWTH_OF_RATE) * schedule_factor("cosine", progress))
            outputs, actions, masks = self.demonstrations.outputs()
            self._cloning.step(self.cloning_loss(outputs, actions, masks) + self.noise_loss(outputs))

    def rehearse(self) -> None:
        """Take one gentle cloning step, between the algorithm's own updates."""
        self._cloning.scale_rate(_REHEARSAL_SHARE_OF_RATE)
        with one_torch_thread():  # on a busy machine, each of its many small ops would wait for the other threads
            self._cloning.step(self.cloning_loss(*self.demonstrations.outputs()))
