"""Which spaces are supported, and how they are stored."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from gymnasium import Space, spaces

from a3c.errors import InputError
from a3c.support.trees import Array, ArraySpec, Keys, Tree, map_tree
from a3c.vector.list_spaces import USUAL_CAPACITY, ItemChoice, ItemList

_ARRAY_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
_GRID_SIDES = range(5, 33)
CRITIC_KEY = "a3c_critic_only"
"""An `ActorCritic` hides the last part of a Dict observation from its policy if that part has this key."""
Offsets: TypeAlias = tuple[tuple[float, ...], ...]


class Goals(NamedTuple):
    """Where an env shows its goals, as columns of the observation when it is flattened and its categories one-hot."""

    desired: range = range(0)
    achieved: tuple[int, ...] = ()
    """For each column of the desired goal, the column that shows the same of the achieved goal."""
    has_terminations: bool = False
    """Whether the env has `compute_terminated`."""
    obstacle: str | None = None
    """Why the goals cannot be relabelled, or None if they can."""


@dataclass(frozen=True)
class Spaces:
    """What a policy needs to know of its env: the spaces, and how masks and observations reach it.

    Args:
        observation: The observation space. Empty and unsupported parts are dropped, a Tuple becomes a Dict with the
            keys 0, 1, ..., and a Sequence becomes a Dict of its padded `items` and its `length`.
        action: The action space: Discrete, MultiDiscrete, MultiBinary or Box, alone or within Dicts and Tuples.
        masked: Whether the env gives action masks.
        mask_in_observation: Whether the masks are the observation's part `action_mask`, where the policy finds them
            itself.
        offsets: For each part of the observation, the values that are subtracted before a network sees it. They keep
            large values precise in float32.
        goals: The env's goals, if it has any. Only training reads them, so checkpoints do not hold them.
    """

    observation: Space[Any]
    action: Space[Any]
    masked: bool = False
    mask_in_observation: bool = False
    offsets: Offsets = ()
    goals: Goals | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "observation", supported_space(self.observation, reads_lists=True))
        parts = list(keyed_parts(self.action)) or [((), self.action)]
        for keys, part in parts:
            if not isinstance(part, _ARRAY_SPACES) or 0 in (part.shape or ()):
                place = f" of {name_of(keys, 'action')}" if keys else ""
                raise InputError(
                    f"the action space {part}{place} is not supported: "
                    "use Discrete, MultiDiscrete, MultiBinary or Box, alone or within a Dict or Tuple"
                )
        if self.masked and all(isinstance(part, spaces.Box) for _, part in parts):
            raise InputError("an action mask cannot apply to a Box action space")

    @property
    def has_goals(self) -> bool:
        """Whether the env has goals that can be relabelled in hindsight."""
        return self.goals is not None and self.goals.obstacle is None

    def to_json(self) -> dict[str, Any]:
        values = {"observation": _to_json(self.observation), "action": _to_json(self.action), "masked": self.masked}
        return values | {"mask_in_observation": self.mask_in_observation, "origins": list(map(list, self.offsets))}

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> "Spaces":
        """Undo `to_json`. Checkpoints of formats 1 and 2 have neither `mask_in_observation` nor offsets."""
        both = _from_json(values["observation"]), _from_json(values["action"])
        offsets = tuple(map(tuple, values.get("origins", ())))
        return cls(*both, values["masked"], values.get("mask_in_observation", False), offsets)


def supported_space(space: Space[Any], reads_lists: bool = False) -> Space[Any]:
    """Return the observation space without its empty and unsupported parts.

    A Tuple becomes a Dict with the keys 0, 1, ..., so the same keys also index the env's own observations. With
    `reads_lists`, a Sequence becomes an `ItemList`.
    """
    if (found := _supported_or_none(space, reads_lists)) is None:
        kinds = ", ".join(f"{name} is {_kind(part)}" for name, part in named_parts(space)) or "it is empty"
        raise InputError(
            f"the observation space holds nothing to learn from: {kinds}. "
            "Use Box, Discrete, MultiDiscrete or MultiBinary, alone or within a Dict, Tuple or Sequence"
        )
    return found


def _supported_or_none(space: Space[Any], reads_lists: bool) -> Space[Any] | None:
    if isinstance(space, ItemList) or (isinstance(space, _ARRAY_SPACES) and 0 not in (space.shape or ())):
        return space
    if isinstance(space, spaces.Sequence) and reads_lists:
        item = _supported_or_none(space.feature_space, reads_lists=False)
        return None if item is None else ItemList(item, USUAL_CAPACITY, space.stack)
    found = [(key, _supported_or_none(part, reads_lists)) for key, part in children_of(space).items()]
    return spaces.Dict(kept) if (kept := [(key, part) for key, part in found if part is not None]) else None


def unsupported_parts(space: Space[Any], reads_lists: bool, name: str = "observation") -> dict[str, Space[Any]]:
    """Return the parts that `supported_space` leaves out because of their kind, by name."""
    found: dict[str, Space[Any]] = {}
    for part_name, part in named_parts(space, name):
        if isinstance(part, spaces.Sequence) and reads_lists:
            found |= unsupported_parts(part.feature_space, False, f"{part_name}[i]")
        elif not isinstance(part, _ARRAY_SPACES):
            found[part_name] = part
    return found


def is_text(space: Space[Any]) -> bool:
    """Return whether the space holds only strings, as a `Text`, a list of them, or MiniGrid's mission does."""
    if isinstance(space, spaces.Sequence):
        return all(is_text(part) for _, part in named_parts(space.feature_space))
    return space.dtype is not None and space.dtype.kind in "US"


def named_parts(space: Space[Any], name: str = "observation") -> Iterator[tuple[str, Space[Any]]]:
    """Yield the name and the space of each leaf of a nested space, in the order of a tree's leaves."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in children_of(space).items():
            yield from named_parts(part, name_of((key,), name))
    else:
        yield name, space


def keyed_parts(space: Space[Any], keys: Keys = ()) -> Iterator[tuple[Keys, Space[Any]]]:
    """Yield the keys and the space of each leaf of a nested space. An `ItemList` counts as one leaf."""
    if isinstance(space, spaces.Dict | spaces.Tuple) and not isinstance(space, ItemList):
        for key, part in children_of(space).items():
            yield from keyed_parts(part, (*keys, key))
    else:
        yield keys, space


def children_of(space: Space[Any]) -> dict[Any, Space[Any]]:
    """Return the spaces directly within a Dict or Tuple, by their keys."""
    if isinstance(space, spaces.Dict):
        return space.spaces
    return dict(enumerate(space.spaces)) if isinstance(space, spaces.Tuple) else {}


def name_of(keys: Keys, whole: str = "observation") -> str:
    return whole + "".join(f"[{key!r}]" for key in keys)


def replace_parts(space: Space[Any], new: Mapping[Keys, Space[Any]]) -> Space[Any]:
    """Return the space with the `new` parts in place of those that have their keys."""
    if not new or () in new:
        return new.get((), space)
    children = [
        (key, replace_parts(child, {keys[1:]: part for keys, part in new.items() if keys[0] == key}))
        for key, child in children_of(space).items()
    ]
    return spaces.Dict(children) if isinstance(space, spaces.Dict) else spaces.Tuple(part for _, part in children)


def lists_in(space: Space[Any]) -> dict[Keys, ItemList]:
    return {keys: part for keys, part in keyed_parts(space) if isinstance(part, ItemList)}


def item_choices_in(space: Space[Any]) -> dict[Keys, ItemChoice]:
    return {keys: part for keys, part in keyed_parts(space) if isinstance(part, ItemChoice)}


def with_capacities(
    observation: Space[Any], action: Space[Any], capacities: Mapping[Keys, int]
) -> tuple[Space[Any], Space[Any]]:
    """Return the spaces with these capacities for their lists, and as many choices for the actions that pick."""
    lists = {keys: ItemList(old.item, capacities[keys], old.is_stacked) for keys, old in lists_in(observation).items()}
    choices = {
        keys: ItemChoice(capacities[old.list_keys], int(old.start), old.list_keys)
        for keys, old in item_choices_in(action).items()
    }
    return replace_parts(observation, lists), replace_parts(action, choices)


def _kind(space: Space[Any]) -> str:
    return "empty" if isinstance(space, _ARRAY_SPACES) else type(space).__name__


def bounded_axes(space: Space[Any]) -> Array:
    """Return which axes of a Box, or of a Dict or Tuple of Boxes, have both bounds.

    Envs also write "unbounded" as the largest float, and an integer Box turns infinity into its largest value.
    """
    if not isinstance(space, spaces.Box):
        return np.concatenate(list(map(bounded_axes, children_of(space).values())))
    limit = np.iinfo(np.int32).max if space.dtype.kind in "iu" else 1e30
    bounded: Array = (np.abs([space.low, space.high], dtype=np.float64) < limit).all(0).ravel()
    return bounded


def has_image(space: Space[Any]) -> bool:
    return any(map(has_image, space.spaces.values())) if isinstance(space, spaces.Dict) else is_image(space)


def is_image(space: Space[Any]) -> bool:
    """Return whether `space` is a uint8 Box with two to four axes, two of them at least 16 long."""
    return (
        isinstance(space, spaces.Box)
        and space.dtype == np.uint8
        and 2 <= len(space.shape) <= 4
        and sorted(space.shape)[-2] >= 16
    )


def has_grid(space: Space[Any]) -> bool:
    return any(grid_axes(part) for _, part in named_parts(space))


def grid_axes(space: Space[Any]) -> tuple[int, int] | None:
    """Return the axes of a small grid's rows and columns, such as a board's, or None if `space` is no such grid.

    A window of features has two axes as well. It is told apart by its long shape, or by the bounds of its features.
    """
    if isinstance(space, spaces.MultiBinary):
        space = spaces.Box(0, 1, space.shape, np.int8)
    if not isinstance(space, spaces.Box) or is_image(space) or not 2 <= (rank := len(space.shape)) <= 4:
        return None
    # The planes come last or first, whichever leaves the squarer grid.
    pairs = [(axis, axis + 1) for axis in (rank - 3, rank - 2) if axis >= 0]
    sides = {pair: sorted(space.shape[axis] for axis in pair) for pair in pairs}
    fitting = [pair for pair, (short, long) in sides.items() if short in _GRID_SIDES and long in _GRID_SIDES]
    if not fitting:
        return None
    axes = min(fitting, key=lambda pair: sides[pair][1] / sides[pair][0])
    (short, long), is_bounded = sides[axes], bool(bounded_axes(space).all())
    cells_are_alike = all((bound.min(axes) == bound.max(axes)).all() for bound in (space.low, space.high))
    # Each of these speaks for a grid, but a window of features may show one of them.
    signs = [space.dtype.kind != "f", is_bounded, short == long, rank > 2]
    return axes if cells_are_alike and long <= 2 * short and sum(signs) >= 2 else None


def observation_spec(space: Space[Any], floats: type = np.float32) -> Tree:
    """Return how one observation is stored: images as uint8, categories as int64, the rest as `floats`."""
    if isinstance(space, spaces.Dict):
        return {key: observation_spec(part, floats) for key, part in space.spaces.items()}
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return ArraySpec(space.shape or (), np.int64)
    return ArraySpec(space.shape or (), np.uint8 if is_image(space) else floats)


def own_form(space: Space[Any], stored: Tree) -> Any:
    """Return a copy of one stored observation in the form and the types of the `space` that its env declares."""
    if isinstance(space, spaces.Dict):
        return {key: own_form(space[key], part) for key, part in stored.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(own_form(part, stored[key]) if key in stored else None for key, part in enumerate(space))
    return int(stored) if isinstance(space, spaces.Discrete) else np.array(stored, space.dtype)


def sample_observations(space: Space[Any], count: int, rng: np.random.Generator) -> Tree:
    """Return a batch of random observations from a `supported_space`, typed as `observation_spec` says."""
    space.seed(int(rng.integers(2**31)))
    samples = [_sample(space, rng) for _ in range(count)]
    return map_tree(lambda spec, *rows: np.array(rows, spec.dtype), observation_spec(space), *samples)


def _sample(space: Any, rng: np.random.Generator) -> Tree:
    if isinstance(space, spaces.Dict):
        return {key: _sample(part, rng) for key, part in space.spaces.items()}
    if isinstance(space, spaces.Box) and space.dtype.kind == "f":
        # With bounds that stand for "unbounded", `space.sample()` would overflow the first layer.
        return rng.standard_normal(space.shape).clip(space.low, space.high)
    return space.sample()


def _to_json(space: Space[Any]) -> dict[str, Any]:
    if isinstance(space, ItemList):
        return {"type": "List", "item": _to_json(space.item), "capacity": space.capacity, "stack": space.is_stacked}
    if isinstance(space, ItemChoice):
        return {"type": "ItemChoice", "n": int(space.n), "start": int(space.start), "list": list(space.list_keys)}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "spaces": list(map(_to_json, space.spaces))}
    if isinstance(space, spaces.Dict):
        return {"type": "Dict", "spaces": [[key, _to_json(part)] for key, part in space.spaces.items()]}
    if isinstance(space, spaces.Discrete):
        return {"type": "Discrete", "n": int(space.n), "start": int(space.start)}
    if isinstance(space, spaces.MultiDiscrete):
        return {"type": "MultiDiscrete", "nvec": space.nvec.tolist(), "start": space.start.tolist()}
    if isinstance(space, spaces.MultiBinary):
        return {"type": "MultiBinary", "n": np.asarray(space.n).tolist()}
    assert isinstance(space, spaces.Box)
    low, high = (
        bound.flat[0].item() if (bound == bound.flat[0]).all() else bound.tolist() for bound in (space.low, space.high)
    )
    return {"type": "Box", "shape": list(space.shape), "dtype": str(space.dtype), "low": low, "high": high}


def _from_json(values: dict[str, Any]) -> Space[Any]:
    match values["type"]:
        case "List":
            return ItemList(_from_json(values["item"]), values["capacity"], values["stack"])
        case "ItemChoice":
            return ItemChoice(values["n"], values["start"], tuple(values["list"]))
        case "Tuple":
            return spaces.Tuple(map(_from_json, values["spaces"]))
        case "Dict":
            return spaces.Dict([(key, _from_json(part)) for key, part in values["spaces"]])
        case "Discrete":
            return spaces.Discrete(values["n"], start=values["start"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(values["nvec"], start=values["start"])
        case "MultiBinary":
            return spaces.MultiBinary(values["n"])
    low, high = (np.full(values["shape"], values[bound], values["dtype"]) for bound in ("low", "high"))
    return spaces.Box(low, high, dtype=values["dtype"])


def require_same_spaces(trained_on: Spaces, found: Spaces, agent: str, exactly: bool = True) -> None:
    """Refuse an env that the agent does not fit. Without `exactly`, it may have other action bounds, or no masks.

    Its lists may always have other capacities, since no weight depends on them.
    """
    same_actions = _layout(trained_on.action, exactly) == _layout(found.action, exactly)
    if not same_actions or _layout(trained_on.observation) != _layout(found.observation):
        raise InputError(
            f"{agent} does not fit the env: it was trained on observations {trained_on.observation} and actions "
            f"{trained_on.action}, and the env has {found.observation} and {found.action}"
        )
    if exactly and trained_on.masked and not found.masked:
        raise InputError(f"{agent} was trained with action masks, and this env gives none")


def _layout(space: Space[Any], with_bounds: bool = False) -> list[Any]:
    """List what each number of a space stands for: the names and order of the parts, their shapes and categories."""

    def meaning(part: Space[Any]) -> Any:
        if isinstance(part, ItemList):
            return _layout(part.item)
        if isinstance(part, ItemChoice):
            return part.list_keys, part.start
        has_categories = isinstance(part, spaces.Discrete | spaces.MultiDiscrete)
        return observation_spec(part), part if has_categories or with_bounds else None

    return [(keys, meaning(part)) for keys, part in keyed_parts(space)]
