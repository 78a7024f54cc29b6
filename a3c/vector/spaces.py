"""Which spaces are supported, and how they are stored."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from a3c.errors import InputError
from a3c.experience import ArraySpec
from a3c.trees import Tree

_ARRAY_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


@dataclass(frozen=True)
class Spaces:
    observation: Space[Any]
    action: Space[Any]
    masked: bool = False
    """The env gives `info["action_mask"]`."""

    def __post_init__(self) -> None:
        _check_observation(self.observation)
        if not isinstance(self.action, _ARRAY_SPACES):
            raise InputError(
                f"the action space {type(self.action).__name__} is not supported: "
                "use Discrete, MultiDiscrete, MultiBinary or Box"
            )
        if isinstance(self.action, spaces.Box) and self.masked:
            raise InputError('info["action_mask"] cannot apply to a Box action space')

    def to_json(self) -> dict[str, Any]:
        return {"observation": _to_json(self.observation), "action": _to_json(self.action), "masked": self.masked}

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> "Spaces":
        return cls(_from_json(values["observation"]), _from_json(values["action"]), values["masked"])


def _check_observation(space: Space[Any]) -> None:
    if isinstance(space, spaces.Dict) and space.spaces:
        for part in space.spaces.values():
            _check_observation(part)
    elif not isinstance(space, _ARRAY_SPACES):
        raise InputError(
            f"the observation space {type(space).__name__} is not supported: use Box, Discrete, MultiDiscrete, "
            "MultiBinary or a Dict of them (the wrapper gymnasium.wrappers:FlattenObservation converts a Tuple)"
        )


def has_image(space: Space[Any]) -> bool:
    return any(map(has_image, space.spaces.values())) if isinstance(space, spaces.Dict) else is_image(space)


def is_image(space: Space[Any]) -> bool:
    """A uint8 Box with two to four axes, two of them at least 16 long."""
    return (
        isinstance(space, spaces.Box)
        and space.dtype == np.uint8
        and 2 <= len(space.shape) <= 4
        and sorted(space.shape)[-2] >= 16
    )


def observation_spec(space: Space[Any]) -> Tree:
    """How one observation is held: images as uint8, categories as int64, the rest as float32."""
    if isinstance(space, spaces.Dict):
        return {key: observation_spec(part) for key, part in space.spaces.items()}
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return ArraySpec(space.shape or (), np.int64)
    return ArraySpec(space.shape or (), np.uint8 if is_image(space) else np.float32)


def _to_json(space: Space[Any]) -> dict[str, Any]:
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
