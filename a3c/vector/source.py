"""A picklable recipe for a batch of envs."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, NamedTuple

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from a3c.config import Config
from a3c.config.sections import EnvConfig
from a3c.errors import InputError
from a3c.support.trees import Array, Tree
from a3c.vector.actions import stack_actions
from a3c.vector.batch import NO_FRAMES, OLD_API, EnvBatch
from a3c.vector.checks import fractional_parts
from a3c.vector.goals.finding import find_goals
from a3c.vector.list_envs import ListEnvs
from a3c.vector.lists import ListSettings, unlinked_choices
from a3c.vector.making import EnvFactory, Options, find_env, make_looped, with_checked_time_limit, wrappers_of
from a3c.vector.making_vectors import make_registered_vector, make_vector, takes_num_envs
from a3c.vector.masks import mask_check
from a3c.vector.native import NativeEnvs
from a3c.vector.offsets import find_offsets, outgrows_float32
from a3c.vector.packages import advice_for_error
from a3c.vector.spaces import Spaces, is_text, lists_in, unsupported_parts
from a3c.vector.waiting import spends_its_time_waiting

logger = logging.getLogger("a3c")
_MOST_STARTS, _SECONDS_FOR_STARTS = 8, 0.1
_UNLINKED = "note: the agent does not see the order of a list. If an action picks one of its items, set %s"
_LIMITS_OF_LISTS = ". A Sequence is read if it lies within no other, in an ordinary env or a SyncVectorEnv"


class ProbeResult(NamedTuple):
    """What trying one env showed about it."""

    spaces: Spaces
    is_native: bool
    is_io_bound: bool
    """Whether the env spends most of a step idle, as on a socket, a subprocess or a sleep."""
    replaced_wrappers: Mapping[str, str] = {}
    """The names of the wrappers that were taken off the env, by the config key that does their work."""
    observations: Tree = None
    """The observation after the env's first step, as a batch of one."""
    group_size: int = 1
    """The `EnvBatch.group_size`."""


@dataclass(frozen=True)
class EnvSource:
    """Says how to make a batch of envs, so that each process can make its own."""

    make: Callable[..., EnvBatch | VectorEnv[Any, Any, Any]]
    """The function that makes the batch. It is called as `make(count, **arrays)`."""
    arrays: dict[str, Array] = field(default_factory=dict)
    """Large read-only inputs, of which the workers on a machine share one copy."""
    has_lives: bool = False
    """Whether `env.end_on_life_loss` applies."""
    remarks: tuple[str, ...] = ()
    """Warnings about the env, which `probe` logs."""
    arrays_only: bool = False
    """Whether the parts of an observation that cannot be read are left out. Otherwise, `probe` refuses them."""

    def open(self, count: int) -> EnvBatch:
        envs = self.make(count, **self.arrays)
        return envs if isinstance(envs, EnvBatch) else NativeEnvs(envs)

    def open_checked(self, count: int) -> EnvBatch:
        """Open envs that have not been tried yet, so that a failure to make them is a mistake in the config."""
        try:
            return self.open(count)
        except (gym.error.DependencyNotInstalled, ImportError) as error:
            raise InputError(f"cannot make the env: {error}{advice_for_error(error)}") from error
        except (gym.error.Error, TypeError) as error:
            if "unexpected keyword argument 'render_mode'" in str(error):
                raise InputError(f"{NO_FRAMES}, but its class or factory has no parameter render_mode") from error
            raise InputError(f"cannot make the env from env.id and env.kwargs: {error}") from error

    def probe(self, warn: bool = False) -> ProbeResult:
        """Try one env here, so that a mistake shows before any worker starts. A run's own probe sets `warn`."""
        with closing(self.open_checked(1)) as envs:
            Spaces(envs.observation_space, envs.action_space)
            if not self.arrays_only:
                _require_readable(envs)
            if warn and (settings := unlinked_choices(envs.observation_space, envs.action_space)):
                logger.warning(_UNLINKED, " or ".join(settings))  # before a step, which may fail for that reason
            start, masks = deepcopy(envs.reset(seed=0))
            try:
                stepped, is_io_bound = _first_steps(envs, masks)
            except ValueError as error:
                # Gymnasium's own wrappers unpack the result before it gets here.
                if "expected 5, got 4" in str(error):
                    raise InputError(OLD_API) from error
                raise
            for remark in (*self.remarks, *envs.remarks, *_remarks(envs, stepped)) if warn else ():
                logger.warning("warning: %s", remark)
            seen = [start, stepped]
            if outgrows_float32(envs.observation_space, seen):
                seen += _more_starts(envs)
            spaces = Spaces(
                envs.observation_space,
                envs.action_space,
                masked=masks is not None and not (isinstance(envs, ListEnvs) and envs.mask_source is None),
                mask_in_observation=envs.mask_source == "observation",
                offsets=find_offsets(envs.observation_space, seen),
                goals=find_goals(envs, partial(_some_actions, envs.action_space)),
            )
            if warn:
                envs.check()
            return ProbeResult(
                spaces, envs.is_native, is_io_bound, dict(envs.replaced_wrappers), stepped, envs.group_size
            )


def _more_starts(envs: EnvBatch) -> Iterator[Tree]:
    """Yield the first observations of a few more episodes, which show how much each value varies."""
    deadline = time.monotonic() + _SECONDS_FOR_STARTS
    for seed in range(1, _MOST_STARTS):
        yield deepcopy(envs.reset(seed)[0])
        if time.monotonic() > deadline:
            break


def _first_steps(envs: EnvBatch, masks: Array | None) -> tuple[Tree, bool]:
    """Step the env, and return its first observations and whether it spends its time waiting."""
    first: list[Tree] = []

    def step() -> None:
        nonlocal masks
        result = envs.step(_some_actions(envs.action_space, masks))
        masks = result.action_masks
        if not first:
            first.append(deepcopy(result.observations))

    is_io_bound = spends_its_time_waiting(step)
    return first[0], is_io_bound


def _unread_parts(envs: EnvBatch) -> dict[str, gym.Space[Any]]:
    reads_lists = bool(lists_in(envs.observation_space))
    return {} if envs.declared_space is None else unsupported_parts(envs.declared_space, reads_lists)


def _require_readable(envs: EnvBatch) -> None:
    """Refuse to train an agent that is blind to a part of its observation. Text is usually meant for people."""
    for name, part in _unread_parts(envs).items():
        if not is_text(part):
            raise InputError(
                f"the agent cannot read {name}, which is {part!s:.200}. Convert it in one of env.wrappers, or set "
                "env.arrays_only=true to train without it" + _LIMITS_OF_LISTS * isinstance(part, gym.spaces.Sequence)
            )


def _remarks(envs: EnvBatch, observations: Tree) -> Iterator[str]:
    if parts := [f"{name} ({type(part).__name__})" for name, part in _unread_parts(envs).items()]:
        yield f"the agent does not see {', '.join(parts)}; to show it, convert it in one of env.wrappers"
    yield from fractional_parts(envs.observation_space, observations)


def _some_actions(space: gym.Space[Any], masks: Array | None) -> Any:
    """Return a batch of one action, which the masks allow."""
    space.seed(0)
    return stack_actions(space, [space.sample() if masks is None else mask_check(space).first_allowed(masks[0])])


def env_source(
    config: EnvConfig,
    factory: EnvFactory | None = None,
    *,
    render: bool | Literal["human"] = False,
    compiled: bool | str = "auto",
    lists: ListSettings | None = None,
) -> EnvSource:
    """Return the source of the envs that `config` names or `factory` makes.

    With `render`, they can draw frames, or with "human" they show their own window. `compiled` is the config's key: if
    it is false, a `CompiledEnv` runs in Python. `lists` holds the model's settings for the lists in an observation.
    """
    found = factory or find_env(config.id)
    wrappers = wrappers_of(config)
    config = config.model_copy(update={"kwargs": with_checked_time_limit(config.kwargs)})
    mode = "rgb_array" if render is True else render
    kwargs: dict[str, Any] = config.kwargs | ({"render_mode": mode} if mode else {})
    # The spec is sent and not its id, because a spawned worker does not inherit Gymnasium's registry.
    compiles = config.native and compiled is not False
    options = Options(config.keep_normalizers, compiles, None if config.arrays_only else lists or ListSettings())
    source = partial(EnvSource, arrays_only=config.arrays_only)
    looped = source(partial(make_looped, found, kwargs, wrappers, options))
    if not isinstance(found, EnvSpec):
        is_vector = takes_num_envs(found, kwargs)
        return source(partial(make_vector, found, kwargs, wrappers, options)) if is_vector else looped
    if str(found.entry_point).startswith("ale_py"):
        from a3c.vector.atari import frameskip_remarks, suits_vector_env

        if not (config.native and suits_vector_env(found, config.kwargs)):
            return looped
        if wrappers:
            raise InputError("env.wrappers cannot wrap Atari's vector env: set env.native to false, or use env.kwargs")
        remarks = frameskip_remarks(found, config.kwargs)
        return EnvSource(partial(_make_atari, found, config, bool(render)), has_lives=True, remarks=remarks)
    is_wrapped = wrappers or found.additional_wrappers
    if found.vector_entry_point and not is_wrapped and ((config.native and not render) or not found.entry_point):
        return source(partial(make_registered_vector, found, kwargs, options))
    return looped


def run_source(
    config: Config, factory: EnvFactory | None = None, *, render: bool | Literal["human"] = False
) -> EnvSource:
    """Return the source of a run's envs, with all that its config says about them."""
    return env_source(config.env, factory, render=render, compiled=config.compiled, lists=ListSettings.of(config.model))


def _make_atari(spec: EnvSpec, config: EnvConfig, render: bool, count: int) -> EnvBatch:
    from a3c.vector.atari import AtariEnvs

    return AtariEnvs(spec, count, config.kwargs, config.end_on_life_loss, render)
