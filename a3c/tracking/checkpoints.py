"""Save and load checkpoints. They hold only tensors and plain values, so that they load with `weights_only=True`.

Every checkpoint has `format_version`, `config`, `spaces`, `policy` (the weights) and `env_steps`. From format 3 on, it
also has `meaning`, the task's settings that the policy's inputs and outputs depend on, and the `fingerprint` of what
its scores measure. A task may add entries of its own, such as the dates that a trading agent has seen.

A run with several policies adds `policies`, with each one's spaces by its name. The names of the weights of the nth
then begin with `members.n.`, and `spaces` are those of the first.

`best.pt` adds `score`, and from format 3 on `greedy`, `scores` (one for each way of acting) and `episodes`.
`last.pt`, and `previous.pt` before it, add what resuming needs: `algorithm`, `counters`, `tracker` and
`worker_restarts`, and from format 2 on `metrics` and `callbacks`.
"""

import errno
import logging
import math
import time
import zipfile
from collections import OrderedDict
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any, Protocol

import torch

from a3c.config import Config
from a3c.config.stored import FORMAT_VERSION, stored_config
from a3c.errors import CheckpointError, NonFiniteError
from a3c.models.network import PolicyNetwork
from a3c.models.policy_set import PolicySet
from a3c.support.threads import in_background
from a3c.support.trees import leaves, map_tree
from a3c.tracking.files import replacing

_PLAIN = (type(None), bool, int, float, str)
_MAPPED_BYTES = 2**26
_PAUSES_BEFORE_REREADING = (0.05, 0.25)
logger = logging.getLogger("a3c")


class DamagedCheckpointError(CheckpointError):
    """A checkpoint is missing, truncated or corrupt, so an older one may stand in for it."""


def snapshot(config: Config, policy: PolicyNetwork, env_steps: int) -> dict[str, Any]:
    """Return the entries that every checkpoint has. The weights are copied, and must be finite."""
    weights = {name: tensor.to("cpu", copy=True) for name, tensor in policy.state_dict().items()}
    for name, tensor in weights.items():
        if not math.isfinite(tensor.sum()) and not tensor.isfinite().all():  # the sum is quicker, but can overflow
            advice = "lower optim.lr" if name in dict(policy.named_parameters()) else "the env's values are too large"
            raise NonFiniteError(f"the weights {name} are not finite, so they were not saved; {advice}")
    members = policy.by_name if isinstance(policy, PolicySet) else {}
    return ({"policies": {name: own.spaces.to_json() for name, own in members.items()}} if members else {}) | {
        "format_version": FORMAT_VERSION,
        "config": config.model_dump(mode="json"),
        "spaces": policy.spaces.to_json(),
        "policy": weights,
        "env_steps": env_steps,
    }


def config_in(checkpoint: dict[str, Any], needs: Collection[str]) -> Config:
    """Return the checkpoint's config in the current format. `needs` lists the keys that the caller depends on."""
    return stored_config(checkpoint["config"], checkpoint["format_version"], needs)


def unstorable_part(value: Any) -> str | None:
    """Describe the first thing in `value` that torch would save but refuse to load, or return None."""
    if type(value) in _PLAIN or isinstance(value, torch.Tensor):
        return None
    if type(value) not in (dict, OrderedDict, list, tuple):
        return f" is a {type(value).__module__}.{type(value).__name__}"
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if part := unstorable_part(key) or unstorable_part(item):
            return f"[{key!r}]{part}"
    return None


def save_checkpoint(path: Path, checkpoint: dict[str, Any], keep_old_as: Path | None = None) -> None:
    """Replace the file at `path` atomically. With `keep_old_as`, the file that was there is kept under that name."""
    # Tensors are saved from the CPU, so that a plain `torch.load` works on any machine.
    checkpoint = map_tree(lambda leaf: leaf.cpu() if isinstance(leaf, torch.Tensor) else leaf, checkpoint)
    size = sum(leaf.nbytes for leaf in leaves(checkpoint) if isinstance(leaf, torch.Tensor))
    # torch writes straight to the file, since there may be no memory for a second copy of the state.
    with replacing(path, size, keep_old_as) as file:
        try:
            torch.save(checkpoint, file)
        except RuntimeError as error:  # torch reports a failed write as a RuntimeError
            raise error.__context__ if isinstance(error.__context__, OSError) else error from None


class LargeBuffer(Protocol):
    """A part of an algorithm's state that may be too large to hold in memory twice, such as a replay buffer.

    Its `state_dict` may hold views of its own memory. Its `load_state_dict` may be given tensors that are mapped from
    the checkpoint's file, so it must copy what it keeps.
    """

    writing: Future[None] | None
    """The saving of the latest `state_dict`. The buffer waits for it before changing memory that it reads."""


def write_in_background(
    write: Callable[[dict[str, Any]], None], checkpoint: dict[str, Any], buffers: Mapping[str, LargeBuffer]
) -> Future[None]:
    """Call `write(checkpoint)` on a thread of its own, so that training can go on.

    The checkpoint is copied first, apart from the entries of `checkpoint["algorithm"]` that `buffers` names.
    """
    # The calling thread makes the copy, since MPS must not be used from two threads at once.
    own = copied(checkpoint, [checkpoint["algorithm"][name] for name in buffers])
    writing = in_background("a3c-checkpoint", lambda: write(own))
    for buffer in buffers.values():
        buffer.writing = writing
    return writing


def _read(path: Path) -> tuple[Any, bool]:
    """Return the file's content, and whether its tensors are mapped from the file."""
    # torch does not verify the archive's checksums.
    with zipfile.ZipFile(path) as archive:
        if archive.testzip() is not None:
            raise zipfile.BadZipFile("a checksum does not match")
    is_mapped = path.stat().st_size > _MAPPED_BYTES  # a large state would otherwise be in memory twice
    return torch.load(path, map_location="cpu", weights_only=True, mmap=is_mapped), is_mapped


def _read_patiently(path: Path) -> tuple[Any, bool]:
    """Read the file, and try again if that fails.

    A network drive or a virus scanner can fail one read, and zipfile reports some such failures as damage.
    """
    for pause in _PAUSES_BEFORE_REREADING:
        try:
            return _read(path)
        except FileNotFoundError:
            raise
        except Exception:
            time.sleep(pause)
    return _read(path)


def load_checkpoint(path: Path) -> dict[str, Any]:
    """Read and verify a checkpoint.

    In a large file, the tensors under `algorithm` stay mapped from the file, and take no memory until they are read.
    Copy any that you keep, since Windows cannot replace a file that is mapped.
    """
    try:
        checkpoint, is_mapped = _read_patiently(path)
    except FileNotFoundError:
        raise DamagedCheckpointError(f"there is no checkpoint {path}") from None
    except Exception as error:  # damage can surface as nearly any exception
        cause = str(error).partition("\n")[0][:200] or type(error).__name__
        # A damaged offset in the archive gives EINVAL. Any other error of the system's says nothing about the file.
        if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno != errno.EINVAL):
            raise CheckpointError(f"cannot read {path} ({cause}); nothing was changed, so try again") from None
        raise DamagedCheckpointError(f"{path} is truncated or damaged ({cause})") from None
    if not isinstance(checkpoint, dict) or not isinstance(checkpoint.get("format_version"), int):
        raise CheckpointError(f"{path} is not an a3c checkpoint: it has no format version")
    if checkpoint["format_version"] > FORMAT_VERSION:
        raise CheckpointError(
            f"{path} has checkpoint format {checkpoint['format_version']}, "
            f"newer than this release's {FORMAT_VERSION}; upgrade a3c"
        )
    return copied(checkpoint, [checkpoint.get("algorithm")]) if is_mapped else checkpoint


def copied(value: Any, apart_from: Sequence[Any] = ()) -> Any:
    """Copy a nest of tensors and plain values to the CPU. The objects in `apart_from` are kept as they are."""
    if any(value is kept for kept in apart_from):
        return value
    if isinstance(value, dict):
        return {key: copied(item, apart_from) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(copied(item, apart_from) for item in value)
    return value.detach().to("cpu", copy=True) if isinstance(value, torch.Tensor) else value


def load_first_whole(folder: Path, names: Sequence[str]) -> tuple[Path, dict[str, Any]]:
    """Load the first of the files `names` in `folder` that opens, and return its path and content.

    A damaged file is passed over with a warning. A file of a newer format is an error.
    """
    problems: list[str] = []
    for path in (folder / name for name in names if (folder / name).exists()):
        try:
            checkpoint = load_checkpoint(path)
        except DamagedCheckpointError as error:
            problems.append(str(error))
            continue
        if problems:
            logger.warning("%s; using %s instead", "; ".join(problems), path.name)
        return path, checkpoint
    raise CheckpointError("; ".join(problems) or f"there is no checkpoint in {folder}")


def load_for_acting(path: Path) -> tuple[Path, dict[str, Any]]:
    """Load the checkpoint at `path`. For a run folder, load its best checkpoint, or else its latest."""
    if not path.is_dir():
        return path, load_checkpoint(path)
    return load_first_whole(path / "checkpoints", ("best.pt", "last.pt", "previous.pt"))


def restore_weights(policy: PolicyNetwork, checkpoint: dict[str, Any], path: Path) -> None:
    """Copy the checkpoint's weights into `policy` in place, so that shared weights stay shared. Shapes must match."""
    saved, own = (
        {name: list(tensor.shape) for name, tensor in weights.items()}
        for weights in (checkpoint["policy"], policy.state_dict())
    )
    for name in {**own, **saved}:
        if saved.get(name) != own.get(name):
            raise CheckpointError(
                f"{path} does not fit the config (see algo, model.* and env.*): {name} is "
                f"{saved.get(name, 'absent')} in the checkpoint and {own.get(name, 'absent')} in the model"
            )
    policy.load_state_dict(checkpoint["policy"])
