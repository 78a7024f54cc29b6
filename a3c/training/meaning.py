"""A policy is used only as it was trained. Stored weights enter a run through `adopt_weights` and no other way."""

import logging
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from a3c.config import Config
from a3c.config.stored import POLICY_KEYS
from a3c.config.validation import differences, is_within, values_by_key
from a3c.errors import CheckpointError, InputError
from a3c.models.network import PolicyNetwork
from a3c.models.normalization import RunningMoments
from a3c.policy import Policy, policy_as_saved, rebuild_network
from a3c.support.trees import Tree, map_tree
from a3c.support.user_text import brief
from a3c.tracking.checkpoints import config_in, restore_weights
from a3c.training.task import Task, task_of
from a3c.vector.masks import choice_count
from a3c.vector.source import ProbeResult
from a3c.vector.spaces import Spaces, require_same_spaces, sample_observations

logger = logging.getLogger("a3c")
_TRIED_INPUTS, _TOLERANCE = 16, 1e-3
_FOREIGN_DEVIATIONS = 100


def adopt_weights(
    network: PolicyNetwork, task: Task, probe: ProbeResult, path: Path, checkpoint: dict[str, Any], resuming: bool
) -> None:
    """Put the checkpoint's weights into the run's `network`, unless they would mean something else there."""
    earlier, config = config_in(checkpoint, POLICY_KEYS), task.config
    before, now = checkpoint.get("meaning") or task_of(earlier).inputs.policy_meaning(), task.inputs.policy_meaning()
    had_own_statistics = earlier.env.keep_normalizers and "model.normalize_observations" in probe.replaced_wrappers
    if had_own_statistics and not config.env.keep_normalizers:
        before, now = {"env.keep_normalizers": True}, {"env.keep_normalizers": False}
    for key in [key for key in before if key in now and before[key] != now[key]]:
        raise _refusal(path, {key: before[key]})
    restore_weights(network, checkpoint, path)
    require_same_spaces(Spaces.from_json(checkpoint["spaces"]), probe.spaces, str(path), exactly=resuming)
    changed = [key for key in differences(earlier, config) if is_within(key, POLICY_KEYS)]
    if changed and not _computes_as_before(config, network, path, checkpoint):
        values = values_by_key(earlier)
        raise _refusal(path, {key: values[key] for key in changed if key != "algo" or len(changed) == 1})


def restart_foreign_statistics(network: PolicyNetwork, probe: ProbeResult) -> None:
    """Have running statistics begin again if the env's observations lie far outside them, as after a change of offset.

    Otherwise every input would be clipped to the same value, and then drowned in the variance of the jump.
    """
    policy, foreign = Policy(network, compiled=False), set()

    def look(name: str, moments: Any, inputs: tuple[torch.Tensor]) -> None:
        is_far = (inputs[0] - moments.mean).abs() > _FOREIGN_DEVIATIONS * moments.deviation()
        if moments.count > 0 and (is_far & moments.has_varied()).any():
            foreign.add(name)

    for name, module in policy.network.named_modules():
        if type(module) is RunningMoments:
            module.register_forward_pre_hook(partial(look, name))
    masks = np.ones((1, choice_count(network.spaces.action)), np.bool_) if network.spaces.masked else None
    policy.act(probe.observations, None, masks)
    for name in foreign:
        network.get_buffer(f"{name}.count").zero_()
    if foreign:
        logger.warning(
            "the env's observations lie far outside those that the weights know, so their statistics begin again"
        )


def _refusal(path: Path, trained_with: dict[str, Any]) -> CheckpointError:
    settings = ", ".join(f"{key}={brief(value)}" for key, value in trained_with.items())
    return CheckpointError(
        f"{', '.join(trained_with)}: the weights in {path} were trained with {settings}, and would mean something "
        "else with this config. Keep that setting, or train from new weights"
    )


def _computes_as_before(config: Config, network: PolicyNetwork, path: Path, checkpoint: dict[str, Any]) -> bool:
    """Return whether the weights give the same outputs in the run's network as in the one that they were trained in.

    Both networks are tried, since only that shows which settings of a user's own code matter. Dropout does not.
    """
    try:
        earlier = rebuild_network(path, checkpoint)[1].acting_copy()
    except InputError:  # the user's code has moved, so the shapes of the weights are all that can be compared
        return True
    now = policy_as_saved(config, network).network  # without what only training sets, such as a random warm-up
    return all(
        np.allclose(new, old, 0, _TOLERANCE * np.abs(old).max(initial=0), equal_nan=True)
        for inputs in _typical_inputs(earlier)
        for old, new in zip(_outputs(earlier, inputs), _outputs(now, inputs), strict=True)
    )


def _typical_inputs(network: PolicyNetwork) -> Iterator[Tree]:
    """Yield random observations, and then the same moved to where the network's statistics say that real ones lie."""
    yield (inputs := sample_observations(network.spaces.observation, _TRIED_INPUTS, np.random.default_rng(0)))
    for moments in (module for module in network.modules() if type(module) is RunningMoments and module.mean.ndim):
        mean, deviation = moments.mean.numpy(), moments.variance.sqrt().numpy()
        yield map_tree(
            lambda part, mean=mean, deviation=deviation: (
                mean + deviation * part if part.dtype == np.float32 and part.shape[1:] == mean.shape else part
            ),
            inputs,
        )


def _outputs(network: PolicyNetwork, inputs: Tree) -> tuple[Any, ...]:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return network.array_forward(inputs, network.initial_state(_TRIED_INPUTS))
