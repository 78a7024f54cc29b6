"""A trained agent, ready to act."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import Space

from a3c.algorithms import algorithm_class
from a3c.bindings.choice import choose
from a3c.config import Config
from a3c.config.schema import Compiled
from a3c.config.stored import POLICY_KEYS
from a3c.errors import InputError
from a3c.models.distributions import Distribution, distribution_for
from a3c.models.network import ArrayForward, PolicyNetwork, require_policy_network
from a3c.models.policy_set import PolicySet
from a3c.models.precision import use_float32
from a3c.support.trees import Array, ArraySpec, Tree, leaves, map_tree
from a3c.tracking.checkpoints import config_in, load_for_acting, restore_weights, snapshot
from a3c.vector.lists import ListPadder
from a3c.vector.masks import MASK_KEY, MaskCheck, mask_check
from a3c.vector.offsets import offset_tree, subtract_offset
from a3c.vector.spaces import Spaces, lists_in, observation_spec, with_capacities


class _Form(NamedTuple):
    """The shapes of a policy's inputs and outputs. They vary only with the room that the observation's lists need."""

    spec: Tree
    mask_check: MaskCheck
    distribution: Distribution

    @classmethod
    def of(cls, observation: Space[Any], action: Space[Any], distribution: Distribution) -> "_Form":
        return cls(observation_spec(observation), mask_check(action), distribution)


class Policy:
    """A trained agent that maps observations to actions.

    Call it on one observation at a time, with `reset()` between episodes. For a batch, use `act`.

    Args:
        network: The network to act with. The policy keeps a frozen copy on the CPU.
        greedy: True to take the most likely actions, and False to sample them.
        seed: The seed of the sampled actions.
        compiled: Whether to act with the compiled kernels: True, False, or "auto" for wherever they apply.
    """

    def __init__(
        self, network: PolicyNetwork, *, greedy: bool = True, seed: int | None = None, compiled: Compiled = "auto"
    ) -> None:
        self.network = self._network_to_act_with(require_policy_network(network))
        self.greedy = greedy
        self._compiled = compiled
        self._forward = self._choose_forward()
        self._offsets, self._lists = offset_tree(network.spaces), ListPadder(network.spaces.observation)
        self._own_form = _Form.of(network.spaces.observation, network.spaces.action, self.network.distribution)
        self._forms = {tuple(part.capacity for part in lists_in(network.spaces.observation).values()): self._own_form}
        self._rng = np.random.default_rng(seed)
        self.reset()

    def _network_to_act_with(self, network: PolicyNetwork) -> PolicyNetwork:
        use_float32(frozen := network.acting_copy())
        return frozen

    def _choose_forward(self) -> ArrayForward:
        if not choose(self._compiled, self.network).acting:
            return self.network.array_forward
        from a3c.bindings.acting import compiled_forward

        return compiled_forward(self.network)

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the kernels, which are bound to this copy's memory, and give each weight its own storage.

        As views of one block, the weights would each be pickled with the whole block.
        """
        return vars(self) | {"_forward": None, "network": self.network.acting_copy()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._forward = self._choose_forward()

    def acting(self, greedy: bool, seed: int) -> "Policy":
        """Return a policy that shares these weights, with its own `greedy` and `seed`."""
        other = object.__new__(Policy)
        vars(other).update(vars(self), greedy=greedy, _rng=np.random.default_rng(seed))
        other.reset()
        return other

    def with_network(self, network: PolicyNetwork, seed: int | None = None) -> "Policy":
        """Return a policy for another network, with this one's `greedy` and `compiled`."""
        return Policy(network, greedy=self.greedy, seed=seed, compiled=self._compiled)

    def initial_state(self, count: int) -> Array:
        """Return the recurrent state [count, S] of zeros that starts an episode. S is 0 without recurrence."""
        return self.network.initial_state(count)

    def act(self, observations: Tree, state: Array | None = None, action_masks: Any = None) -> tuple[Any, Array]:
        """Return the actions for a batch, in the env's own range, and the state to pass with the next batch.

        The actions of a Dict or Tuple space are a dict or tuple of batches.

        Args:
            observations: A batch [N, ...], or a dict of batches for a Dict space. A Sequence's batch is N lists.
            state: The recurrent state [N, S]. None is the start of an episode.
            action_masks: [N, choices], true where an action is allowed, or those of each part of a Dict or Tuple
                action. A policy that was trained with masks needs them, unless they are part of the observations.
        """
        distribution, outputs, masks, state = self._outputs(observations, state, action_masks)
        if self.greedy:
            actions = distribution.mode(torch.from_numpy(outputs), map_tree(torch.from_numpy, masks)).numpy()
        else:
            actions, _ = distribution.sample(outputs, masks, self._rng)
        return distribution.to_env(actions), state

    def probabilities(self, observations: Tree, state: Array | None = None, action_masks: Any = None) -> Array:
        """Return the action probabilities [N, choices] for a batch. The arguments are those of `act`.

        The discrete parts of an action are concatenated. For MultiBinary, each is the probability of a 1.
        """
        distribution, outputs, masks, _ = self._outputs(observations, state, action_masks)
        return distribution.probabilities(torch.from_numpy(outputs), map_tree(torch.from_numpy, masks)).numpy()

    @torch.no_grad()
    def values(self, observations: Tree, state: Array | None = None) -> Array:
        """Return the critic's values [N] for a batch, in the units of the rewards as `reward.*` scaled them."""
        _, observations, state = self._checked(observations, state)
        return self.network.state_values(map_tree(torch.from_numpy, observations), torch.tensor(state).float()).numpy()

    def _outputs(
        self, observations: Tree, state: Array | None, masks: Any
    ) -> tuple[Distribution, Array, Array | None, Array]:
        """Return the distribution, its inputs, the checked masks, and the next state."""
        form, inputs, state = self._checked(observations, state)
        # The kernels were set up for the capacities of training.
        outputs, state = (self._forward if form is self._own_form else self.network.array_forward)(inputs, state)
        if np.isnan(outputs).any() and any(np.isnan(part).any() for part in leaves(inputs)):
            raise InputError("an observation holds NaN or None, so the policy has no action for it")
        if (masks := self._given_masks(observations, masks)) is not None:
            masks = form.mask_check(masks, len(outputs), inputs)
        return form.distribution, outputs, masks, state

    def _given_masks(self, observations: Tree, given: Any) -> Any:
        spaces = self.network.spaces
        if given is None and spaces.mask_in_observation:
            given = observations[MASK_KEY]
        if given is None and spaces.masked:
            raise InputError(
                "this policy was trained with action masks, and never learned to avoid the masked actions; "
                "pass the env's mask with the observation, as in policy(observation, mask)"
            )
        return given

    def _checked(self, observations: Tree, state: Array | None) -> tuple[_Form, Tree, Array]:
        form = self._form_for(observations := self._lists.pad_batch(observations))
        observations = map_tree(_as_batch, form.spec, self._offsets, observations)
        count = len(next(leaves(observations)))
        state = self.initial_state(count) if state is None else np.asarray(state)
        if any(len(leaf) != count for leaf in leaves(observations)) or state.shape != (count, self.network.state_size):
            raise InputError(
                f"each part of the observations, and the state, must have {count} rows of the model's size"
            )
        return form, observations, state

    def _form_for(self, observations: Tree) -> _Form:
        capacities, spaces = self._lists.capacities(observations), self.network.spaces
        if (key := tuple(capacities.values())) not in self._forms:
            observation, action = with_capacities(spaces.observation, spaces.action, capacities)
            self._forms[key] = _Form.of(observation, action, distribution_for(action))
        return self._forms[key]

    def reset(self) -> None:
        """Clear the recurrent state. Call this at the start of each episode."""
        self._state = self.initial_state(1)

    def __call__(self, observation: Tree, action_mask: Any = None) -> Any:
        """Return the action for one observation, ready for `env.step`."""
        observation = self._lists.pad(observation, may_grow=True)
        batch = map_tree(lambda _, value: np.asarray(value)[None], self._own_form.spec, observation)
        actions, self._state = self.act(batch, self._state, action_mask)
        return _only_action(actions)


def _only_action(batch: Any) -> Any:
    """Return the action in a batch of one. A single number is a Python number."""
    if isinstance(batch, dict):
        return {key: _only_action(part) for key, part in batch.items()}
    if isinstance(batch, tuple):
        return tuple(map(_only_action, batch))
    return batch[0] if batch.ndim > 1 else batch[0].item()


def _as_batch(spec: ArraySpec, offset: Array, values: Any) -> Array:
    if not (shape := np.shape(values)) or shape[1:] != spec.shape:
        raise InputError(f"expected a batch of observations, each of shape {spec.shape}, but got shape {shape}")
    batch: Array = np.require(subtract_offset(offset, values), spec.dtype, ["C", "W"])
    return batch


def rebuild_network(path: Path, checkpoint: dict[str, Any]) -> tuple[Config, PolicyNetwork]:
    """Return a checkpoint's config, and its network with the stored weights. `path` is named in errors."""
    config = config_in(checkpoint, POLICY_KEYS)

    def build(stored_spaces: dict[str, Any]) -> PolicyNetwork:
        with torch.random.fork_rng(devices=[]):
            built = algorithm_class(config.algo).build_policy(config, spaces := Spaces.from_json(stored_spaces))
        built.adopt_conventions(spaces)
        return built

    members = {name: build(stored) for name, stored in checkpoint.get("policies", {}).items()}
    network = PolicySet(members) if members else build(checkpoint["spaces"])
    use_float32(network)
    restore_weights(network, checkpoint, path)
    return config, network


def policy_of(config: Config, network: PolicyNetwork, *, greedy: bool = True, seed: int | None = None) -> Policy:
    """Return a policy that uses the kernels if its run did. It never insists on them, so it works without numba."""
    return Policy(network, greedy=greedy, seed=seed, compiled=config.compiled and "auto")


def policy_as_saved(config: Config, network: PolicyNetwork) -> Policy:
    """Return a policy for a network in training, exactly as loading a checkpoint of it would.

    That leaves out state that is only for training, such as the flag that makes SAC act randomly in its warm-up.
    """
    return policy_of(*rebuild_network(Path(), snapshot(config, network, 0)))


def way_of_acting(checkpoint: dict[str, Any], asked: bool | None) -> tuple[bool, str]:
    """Return whether to act greedily, and a phrase that says so. Unless `asked` is set, the run's choice holds."""
    greedy = checkpoint.get("greedy", True) if asked is None else asked
    words, scores = f"{'greedy' if greedy else 'sampled'} actions", checkpoint.get("scores", {})
    if asked is None and len(scores) > 1:
        words += f" (in training, greedy ones scored {scores['greedy']:.4g} and sampled ones {scores['sampled']:.4g})"
    return greedy, words


def stored_policy(path: Path, checkpoint: dict[str, Any], greedy: bool | None = None, seed: int | None = 0) -> Policy:
    return policy_of(*rebuild_network(path, checkpoint), greedy=way_of_acting(checkpoint, greedy)[0], seed=seed)


def trained_policy(source: Path) -> Policy:
    """Load the trained agent in a run folder or checkpoint. Unlike `load_policy`, it never gives a baseline."""
    return stored_policy(*load_for_acting(source))
