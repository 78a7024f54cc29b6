"""Read the files of `imitation.data` into named arrays with a row for each step. Nothing here knows the env."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from a3c.errors import InputError
from a3c.support.trees import Array, Tree, leaves, map_tree, take
from a3c.support.user_text import listed
from a3c.vector.masks import MASK_KEY

logger = logging.getLogger("a3c")
_ALIASES = {
    **dict.fromkeys(["terminals", "terminated"], "terminations"),
    **dict.fromkeys(["timeouts", "truncated"], "truncations"),
}
"""The names that D4RL's datasets and Gymnasium's `step` use."""


class Recording(NamedTuple):
    """Steps in the order of their playing, in the env's own values. The parts of a Dict or a Tuple are in a dict."""

    observations: Tree
    actions: Tree
    rewards: Array | None = None
    terminations: Array | None = None
    truncations: Array | None = None
    next_observations: Tree = None
    action_masks: Tree = None

    @property
    def steps(self) -> int:
        return len(next(leaves(self.actions)))


def read_recording(source: str, is_path: bool) -> Recording:
    """Read an `.npz` file, the folder of a Minari dataset, or, unless `is_path`, the dataset with that id."""
    path = Path(source).expanduser()
    if is_path and not path.exists():
        raise InputError("there is no such file or folder")
    recording = _read_arrays(path) if is_path and path.is_file() else _read_minari(path if is_path else source)
    lengths = {
        name: {len(leaf) if leaf.ndim else 0 for leaf in leaves(tree)} for name, tree in recording._asdict().items()
    }
    if not (count := max(lengths["actions"])):
        raise InputError("it holds no steps")
    for name, found in lengths.items():
        if others := found - {count}:
            raise InputError(
                f"it has {count:,} actions and {others.pop():,} {name}, but every array needs one row for each step. "
                "An episode's last observation belongs in next_observations"
            )
    return recording


def _read_arrays(path: Path) -> Recording:
    try:
        with np.load(path) as file:
            names = list(file)
            arrays = {name: np.asarray(file[name]) for name in names if _keys_of(name)[0] in Recording._fields}
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror or error}") from None
    except Exception as error:  # NumPy and zipfile raise many kinds
        has_objects = "Object arrays" in str(error)
        raise InputError(
            "it holds Python objects, such as dicts or lists of unequal length. Save arrays of numbers, with the "
            "episodes one after another, and the part of a Dict under a name such as observations/position"
            if has_objects
            else "it is not a whole .npz file. Write one with numpy.savez(file, observations=..., actions=...)"
        ) from None
    nested: dict[str, Any] = {}
    for name, array in arrays.items():
        holder, keys = nested, _keys_of(name)
        for parent in keys[:-1]:
            holder = holder.setdefault(parent, {}) if isinstance(holder, dict) else holder
        if not isinstance(holder, dict) or holder.setdefault(keys[-1], array) is not array:
            raise InputError(f"it holds {name} twice, under two names or both whole and in parts")
    if missing := [name for name in ("observations", "actions") if name not in nested]:
        raise InputError(f"it has no array named {' or '.join(missing)}; its arrays are {listed(names)}")
    if {"done", "dones"} & set(names) and "terminations" not in nested:
        raise InputError("its dones do not tell a time limit from a real end; save terminations and truncations")
    if unknown := [name for name in names if name not in arrays]:
        known = ", ".join(Recording._fields)
        logger.warning("warning: imitation.data: ignoring %s; the arrays that count are %s", listed(unknown), known)
    return Recording(**nested)


def _keys_of(name: str) -> list[str]:
    """Return the field of `Recording` that an array's name begins with, and then the keys of its part."""
    first, *inner = name.split("/")
    return [_ALIASES.get(first, first), *inner]


def _read_minari(source: Path | str) -> Recording:
    if isinstance(source, Path):
        source = source / "data" if (source / "data").is_dir() else source
        if not (source / "metadata.json").is_file():
            raise InputError("it is a folder, but no Minari dataset, which would hold data/metadata.json")
    try:
        import minari

        dataset = minari.MinariDataset(source) if isinstance(source, Path) else minari.load_dataset(source)
        episodes = [_steps_of(episode) for episode in dataset.iterate_episodes() if len(episode)]
    except ImportError as error:
        raise InputError(f'a Minari dataset needs the minari extra: pip install ".[minari]" ({error})') from None
    except Exception as error:  # Minari, h5py and json raise many kinds
        if isinstance(error, FileNotFoundError) and isinstance(source, str):
            raise InputError(f"there is no such file or Minari dataset; try `minari download {source}`") from None
        raise InputError(f"Minari cannot read it ({type(error).__name__}: {error})") from None
    if not episodes:
        raise InputError("it holds no steps")
    if any(episode["action_masks"] is None for episode in episodes):
        episodes[0]["action_masks"] = None
    return Recording(**map_tree(lambda *arrays: np.concatenate(arrays), *episodes))


def _steps_of(episode: Any) -> dict[str, Tree]:
    """Convert one of Minari's episodes, whose observations and infos have one row more than it has steps."""
    observations, steps = _as_tree(episode.observations), slice(len(episode))
    ends = {name: np.array(getattr(episode, name), np.bool_) for name in ("terminations", "truncations")}
    ends["truncations"][-1] |= not ends["terminations"][-1]
    return {
        "observations": take(observations, steps),
        "next_observations": take(observations, slice(1, None)),
        "actions": _as_tree(episode.actions),
        "rewards": np.asarray(episode.rewards),
        "action_masks": take(_as_tree((episode.infos or {}).get(MASK_KEY)), steps),
        **ends,
    }


def _as_tree(values: Any) -> Tree:
    if isinstance(values, Mapping | tuple):
        parts = values.items() if isinstance(values, Mapping) else enumerate(values)
        return {str(key): _as_tree(part) for key, part in parts}
    return None if values is None else np.asarray(values)
