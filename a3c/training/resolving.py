"""Turn the config that the user gave into the one that the run gets, and build the algorithm that it describes."""

import threading
from collections.abc import Iterable
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch

from a3c.algorithms import algorithm_class
from a3c.algorithms.base import Algorithm, RunContext
from a3c.config import Config
from a3c.config.paths import input_paths
from a3c.config.stored import POLICY_KEYS
from a3c.config.validation import differences
from a3c.errors import InputError
from a3c.support.threads import one_torch_thread
from a3c.tracking.checkpoints import config_in, load_first_whole, load_for_acting
from a3c.tracking.run_folder import RunFolder
from a3c.training.auto.planning import Plan, make_plan
from a3c.training.config_warnings import warn_of_config
from a3c.training.defaults import Defaults
from a3c.training.fingerprints import differences_in, fingerprint_in
from a3c.training.meaning import adopt_weights, restart_foreign_statistics
from a3c.training.playing import ShouldContinue
from a3c.training.sizing import check_model_size
from a3c.training.task import Task, leaves_algo_open, opened_task, with_fitting_task
from a3c.vector import EnvFactory
from a3c.vector.spaces import Spaces

_SEEDING = threading.Lock()  # torch's generator is global, and runs may start on several threads


class Start(NamedTuple):
    """The checkpoint that a run's first weights come from."""

    path: Path
    checkpoint: dict[str, Any]


def _start_of(config: Config, resumed: RunFolder | None) -> Start | None:
    """Load the checkpoint that the run starts from, if any."""
    if resumed is not None:
        return Start(*load_first_whole(resumed.checkpoints, ("last.pt", "previous.pt")))
    if config.init_from is not None:
        return Start(*load_for_acting(Path(config.init_from).expanduser()))
    return None


class Resolved(NamedTuple):
    task: Task
    """The opened task, whose `config` is the one that the run gets."""
    algorithm: Algorithm
    """The algorithm, with its starting weights."""
    defaults: Defaults
    own_start: Start | None
    """The checkpoint that the run is resumed from, if it is resumed."""


def settled(config: Config) -> Config:
    """Fix the limit of steps, let the algorithm adjust or refuse the config, and refuse too large a model."""
    config = config.updated({"total_steps": config.step_limit})
    if not leaves_algo_open(config):
        config = algorithm_class(config.algo).settle(config)
    check_model_size(config)
    return config


def planned(
    config: Config,
    env: EnvFactory | None,
    siblings: Iterable[Path] = (),
    should_continue: ShouldContinue = lambda: True,
) -> tuple[Config, Plan | None]:
    """Return the `settled` config with a named algorithm, and the plan of `algo=auto` if that chose it."""
    config = with_fitting_task(config, env)
    if not leaves_algo_open(config):
        return settled(config), None
    plan = make_plan(config, env, siblings, should_continue)
    return settled(plan.applied_to(config)), plan


def learner_device(config: Config) -> torch.device:
    if config.device == "cpu":
        return torch.device("cpu")
    if config.device == "auto":
        if config.workers.start_method == "fork":
            return torch.device("cpu")
        return torch.device("cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu")
    kind, _, index = config.device.partition(":")  # not torch's parser, which wraps a large index around
    present = torch.get_device_module(kind).device_count()
    if int(index or 0) >= present:
        raise InputError(f"device: {config.device} is not available (torch finds {present} of that kind); use cpu")
    return torch.device(kind, int(index)) if index else torch.device(kind)


def build_algorithm(config: Config, spaces: Spaces, context: RunContext) -> Algorithm:
    with _SEEDING, torch.random.fork_rng(devices=[]), one_torch_thread():
        torch.default_generator.manual_seed(config.seed)
        algorithm = algorithm_class(config.algo).build(config, spaces, context)
    if not hasattr(algorithm, "choice"):
        raise InputError(
            f"algo: {type(algorithm).__name__}.__init__ must call super().__init__(policy, config, context)"
        )
    algorithm.policy.adopt_conventions(spaces)
    return algorithm


def _built_from(start: Start | None, context: RunContext, config: Config, spaces: Spaces, policy: str) -> Algorithm:
    """Build the algorithm of the named `policy`, with the offsets that its first weights need."""
    if start:
        offsets = Spaces.from_json(start.checkpoint.get("policies", {}).get(policy, start.checkpoint["spaces"])).offsets
    else:  # a network that does not standardise its inputs may need their true values
        offsets = spaces.offsets if config.model.normalize_observations else ()
    return build_algorithm(config, replace(spaces, offsets=offsets), context)


def resolve(
    config: Config,
    plan: Plan | None,
    env: EnvFactory | None,
    context: RunContext,
    resumed: RunFolder | None,
    cleanup: ExitStack,
) -> Resolved:
    """Open the task of a `planned` config, choose the open keys, and build the algorithm. No file is written.

    `resumed` is the folder of a run that is resumed. `cleanup` closes the task and the algorithm.
    """
    config, kind = config.updated(input_paths(config)), algorithm_class(config.algo)
    task = cleanup.enter_context(closing(opened_task(config, env, kind.needs_frames(config))))
    if resumed:
        task.inputs.adopt(resumed.path)
    start, probe = _start_of(config, resumed), task.source.probe(warn=True)
    earlier = config_in(start.checkpoint, POLICY_KEYS) if start and not resumed else None
    defaults = Defaults(task.config, kind, probe, earlier, plan)
    algorithm = task.training.algorithm(defaults.config, probe.spaces, partial(_built_from, start, context))
    cleanup.callback(algorithm.close)
    task.config = defaults.with_workers(algorithm)
    if start:
        adopt_weights(algorithm.policy, task, probe, start.path, start.checkpoint, resuming=bool(resumed))
        if not resumed or differences_in(fingerprint_in(start.checkpoint), task.inputs.fingerprint()):
            restart_foreign_statistics(algorithm.policy, probe)
        if not resumed:
            task.inputs.inherit(start.checkpoint, start.path)
    warn_of_config(task.config, defaults.usual, algorithm, task)
    return Resolved(task, algorithm, defaults, start if resumed else None)


def dry_run(config: Config, resuming: bool) -> tuple[Config, dict[str, str]]:
    """Return the config that a run would get, and the origin of each value that it would choose. No file is written."""
    (adjusted, plan), folder = planned(config, None), RunFolder(config.run_dir or "")
    origins = dict.fromkeys(differences(config, adjusted), f"{config.algo} needs it")
    for key, leader in {"total_steps": "total_minutes", "task": "the env"}.items():
        if key in origins:
            origins[key] = f"auto: follows {leader}"
    with one_torch_thread(), ExitStack() as cleanup:
        context = RunContext(device=learner_device(adjusted))
        task, _, defaults, _ = resolve(adjusted, plan, None, context, folder if resuming else None, cleanup)
    return task.config, origins | defaults.origins
