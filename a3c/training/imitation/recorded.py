"""Check recorded episodes against the env, and bring them into the form in which the policy learns from them."""

import logging
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces

from a3c.algorithms.imitation.episodes import Episodes
from a3c.config.sections import ImitationConfig
from a3c.errors import InputError
from a3c.models.network import PolicyNetwork
from a3c.support.trees import Array, Tree, part_at, take
from a3c.training.imitation.recordings import Recording, read_recording
from a3c.vector.actions import ActionRows
from a3c.vector.checks import observation_check
from a3c.vector.given_actions import checked_actions, fits_shape
from a3c.vector.list_spaces import ITEMS, ItemList
from a3c.vector.masks import MASK_KEY, choice_count, mask_check, within_lists
from a3c.vector.offsets import as_stored
from a3c.vector.spaces import children_of

logger = logging.getLogger("a3c")
_ROUNDING = 1e-4


class Recorded(NamedTuple):
    episodes: Episodes
    returns: list[float]
    """The returns of the episodes that were recorded to their end, if the rewards were recorded."""


def load_recorded(settings: ImitationConfig, policy: PolicyNetwork) -> Recorded:
    """Read `imitation.data`. Raises `InputError` if it cannot be read, or does not fit the env of `policy`."""
    assert settings.data is not None
    try:
        return _fitted(read_recording(settings.data, settings.is_path(settings.data)), policy)
    except InputError as error:
        raise InputError(f"imitation.data: {settings.data}: {error}") from None


def _fitted(recording: Recording, policy: PolicyNetwork) -> Recorded:
    env = policy.spaces
    observations = _observations(env.observation, recording.observations, "observations")
    masks = _masks(recording, observations, policy)
    allowed = within_lists(env.action, observations, masks)
    actions = policy.distribution.from_env(_actions(env.action, recording.actions, allowed))
    terminated, ended = _ends(recording, needs_ends=bool(policy.state_size))
    done = np.append(ended[:-1], True)
    rewards = None if recording.rewards is None else _numbers(recording.rewards, "rewards", ())
    totals = [] if rewards is None else np.bincount(done.cumsum() - done, rewards)[: ended.sum()].tolist()

    if recording.next_observations is not None:
        finals = take(_observations(env.observation, recording.next_observations, "next_observations"), done)
        kept = np.ones(len(done), np.bool_)
    else:
        # A truncated episode's value needs the observation that it ended with, so it ends one step sooner.
        finals = take(observations, done)
        kept = ~(done & ~terminated & ~np.roll(done, 1))
        done |= ~np.roll(kept, -1)
    if env.masked and masks is None:  # Q-learning would value the forbidden actions
        masks, rewards = np.ones((len(done), choice_count(env.action)), np.bool_), None
    episodes = Episodes(
        observations=as_stored(env, take(observations, kept)),
        actions=actions[kept],
        masks=take(masks, kept),
        rewards=None if rewards is None else rewards[kept].astype(np.float32),
        terminated=terminated[kept],
        done=done[kept],
        final_observations=as_stored(env, finals),
    )
    return Recorded(episodes, totals)


def _observations(space: Space[Any], given: Tree, name: str) -> Tree:
    """Return the parts of `given` that the space has, after checking them."""
    if isinstance(space, spaces.Dict):
        for key in space.spaces:
            if not isinstance(given, dict) or str(key) not in given:
                raise InputError(f"it has no {name}/{key}, which is a part of the env's observations")
        given = _at_capacity(space, given, name) if isinstance(space, ItemList) else given
        return {key: _observations(part, given[str(key)], f"{name}/{key}") for key, part in space.spaces.items()}
    values = _numbers(given, name, space.shape or ())
    try:
        observation_check(space, (len(values),), name)(values)
    except InputError as error:
        raise InputError(str(error).removeprefix("the env's ")) from None
    return values


def _at_capacity(space: ItemList, given: dict[str, Tree], name: str) -> dict[str, Tree]:
    """Pad or cut a list's items to the run's capacity. A list that is too long is then refused by its length."""
    if np.ndim(given[ITEMS]) != 3:
        raise InputError(f"{name}/{ITEMS} must have the axes [step, item, feature], with zeros beyond a list's end")
    items = given[ITEMS][:, : space.capacity]
    return given | {ITEMS: np.pad(items, [(0, 0), (0, space.capacity - items.shape[1]), (0, 0)])}


def _numbers(given: Tree, name: str, shape: tuple[int, ...]) -> Array:
    """Return `given` as an array of finite numbers [N, *shape]."""
    if not isinstance(given, np.ndarray) or given.dtype.kind not in "biuf":
        raise InputError(f"{name} must be one array of numbers")
    if not fits_shape(given, shape):
        raise InputError(f"each of its {name} has the shape {given.shape[1:]}, and the env's have {shape}")
    if given.dtype.kind == "f":
        is_finite = (np.abs(given) <= np.finfo(np.float32).max).reshape(len(given), -1).all(1)
        if not is_finite.all():
            raise InputError(f"its {name} are not finite at step {is_finite.argmin()}, or are too large for float32")
    return given.reshape(len(given), *shape)


def _masks(recording: Recording, observations: Tree, policy: PolicyNetwork) -> Array | None:
    given = observations[MASK_KEY] if policy.spaces.mask_in_observation else recording.action_masks
    if given is None or not policy.spaces.masked:
        return None
    space = policy.spaces.action
    return mask_check(space).rows(_with_own_keys(space, given), recording.steps, observations)


def _with_own_keys(space: Space[Any], given: Tree) -> Tree:
    """Give the parts of `given`, whose names are text, the keys that they have in the space."""
    if not (isinstance(given, dict) and (parts := children_of(space))):
        return given
    return {key: _with_own_keys(part, given[str(key)]) for key, part in parts.items() if str(key) in given}


def _actions(space: Space[Any], given: Tree, masks: Array | None) -> Any:
    given = _with_own_keys(space, given)
    if children_of(space) and not isinstance(given, dict):
        raise InputError(f"the actions are {space}, so each part needs an array of its own, such as actions/PART")
    if isinstance(given, dict) and not children_of(space):
        raise InputError(f"the actions are {space}, so they must be one array")
    actions = checked_actions(space, partial(part_at, given), masks)
    kept, recorded = (np.reshape(rows := ActionRows(space).pack(each), (len(rows), -1)) for each in (actions, given))
    if share := (~np.isclose(kept, recorded, _ROUNDING, _ROUNDING)).any(1).mean():
        logger.warning(
            "warning: imitation.data: %.3g%% of the actions lie outside the env's action space, and are clipped. "
            "They must be in the env's own units",
            100 * share,
        )
    return actions


def _ends(recording: Recording, needs_ends: bool) -> tuple[Array, Array]:
    """Return where the episodes terminated, and where they ended in either way."""
    flags = {"terminations": recording.terminations, "truncations": recording.truncations}
    if all(each is None for each in flags.values()) and (needs_ends or recording.rewards is not None):
        raise InputError("it does not say where its episodes end; add terminations or truncations, with a row a step")
    terminated, truncated = (
        np.zeros(recording.steps) if each is None else _numbers(each, name, ()) for name, each in flags.items()
    )
    if not np.isin([terminated, truncated], (0, 1)).all():
        raise InputError("terminations and truncations must be true at an episode's last step, and else false")
    return terminated != 0, (terminated != 0) | (truncated != 0)
