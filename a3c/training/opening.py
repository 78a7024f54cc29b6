"""Prepare a run: resolve its config, and wire its task, algorithm, workers and learner together."""

import logging
import re
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from a3c.algorithms.base import Algorithm, RunContext
from a3c.config import Config
from a3c.errors import InputError
from a3c.runtime.learner import Learner
from a3c.runtime.local.launching import start_fork_server
from a3c.runtime.local.pool import WorkerPool
from a3c.runtime.transport import InlineTransport, Transport
from a3c.runtime.worker import Worker
from a3c.support.importing import bare_name
from a3c.support.notebook import progress_stream
from a3c.support.streams import forgiving
from a3c.support.user_text import printable
from a3c.tracking.rewards import RewardTracker
from a3c.tracking.run_folder import GIVEN_DATA, RunFolder
from a3c.tracking.sinks import Sink
from a3c.training.callbacks import Callback
from a3c.training.continuing import refuse_changes_to_complete_run
from a3c.training.monitor import Monitor
from a3c.training.resolving import learner_device, planned, resolve
from a3c.training.sizing import check_run_size
from a3c.training.task import task_of
from a3c.vector import EnvFactory, EnvSource

logger = logging.getLogger("a3c")


class RunOptions(NamedTuple):
    """What a run is given besides its config. All but the last two are the arguments of `train()`."""

    env: EnvFactory | None = None
    stop: threading.Event | None = None
    sinks: Sequence[Sink] = ()
    callbacks: Sequence[Callback] = ()
    data: Any = None
    shares_library: bool = False
    """If true, the report loads Plotly from the folder above the run, where one copy serves many runs."""
    is_one_of_many: bool = False
    """Whether the folders beside the run's hold the other seeds or trials of one command."""


def open_run(
    config: Config, options: RunOptions, context: RunContext, halt: threading.Event, resuming: bool, cleanup: ExitStack
) -> Monitor:
    """Claim the run folder, build and check every part of the run, and only then write to the folder.

    Setting `halt` interrupts the run. `cleanup` releases all that is opened here.
    """
    start_fork_server(config)
    siblings = sorted(Path(str(config.run_dir)).parent.glob("*/")) if options.is_one_of_many else []

    def is_stopped() -> bool:
        return halt.is_set() or bool(options.stop and options.stop.is_set())

    config, plan = planned(config, options.env, siblings, lambda: not is_stopped())
    device = learner_device(config)
    name = "-".join(bare_name(part) for part in (config.algo, config.env.id or "env"))
    folder = cleanup.enter_context(RunFolder.claim(config.run_dir, re.sub(r"[^\w.-]+", "_", name), new=not resuming))
    if options.data is not None:
        inputs = task_of(config).inputs
        config = config.updated({inputs.data_key(): folder.path / GIVEN_DATA})
        folder.clear_false_start()
        folder.discard_data_unless_begun()
        cleanup.callback(folder.discard_data_unless_begun)
        inputs.write_data(options.data, folder.path / GIVEN_DATA)
    context = replace(context, device=device, run_dir=folder.path)
    resumed = folder if resuming else None
    task, algorithm, defaults, own_start = resolve(config, plan, options.env, context, resumed, cleanup)
    config, count = task.config, int(task.config.workers.count)

    worker = task.training.worker(algorithm, partial(build_worker, config))
    check_run_size(config, algorithm, worker, count)
    start_step = own_start.checkpoint["env_steps"] if own_start else 0
    learner = Learner(
        algorithm,
        cleanup.enter_context(build_transport(config, worker, count, start_step)),
        RewardTracker(None if task.goal_tag else config.stop_reward),
        total_steps=config.step_limit,
        total_minutes=config.total_minutes,
        batch=config.rollout.batch,
        threads=config.threads,
        stop=halt,
    )
    learner.counters.train_seconds = plan.seconds if plan else 0.0
    monitor = Monitor(config, folder, task, learner, options.callbacks)
    cleanup.callback(monitor.runner.close)
    learner.on_update = monitor.on_update
    cleanup.callback(setattr, learner, "on_update", None)  # without the cycle, shared memory is freed at once
    if own_start:
        monitor.restore(own_start)
        if learner.done:
            limit = learner.spent_limit or learner.budget.key
            refuse_changes_to_complete_run(folder.read_config(), task, limit)
            logger.warning("this run is complete; to extend it, raise %s and, if it was reached, stop_reward", limit)
    for line in [*(plan.lines() if plan else ()), *defaults.describe(algorithm)] if config.log.console else ():
        print(printable(line), file=forgiving(progress_stream()), flush=True)
    if monitor.imitation:
        monitor.imitation.begin(is_stopped)
        learner.before_publishing = monitor.imitation.after_update
        cleanup.callback(setattr, learner, "before_publishing", None)
    folder.begin(config)
    if plan:
        folder.write_choices(plan.record())
    if not resuming:
        task.inputs.store(folder.path)
    return monitor


def build_worker(config: Config, algorithm: Algorithm, source: EnvSource) -> Worker:
    return Worker(
        algorithm.policy,
        source,
        envs=config.workers.envs,
        steps=config.rollout.steps,
        recorders=algorithm.recorders,
        compiled=config.compiled,
        trainer=algorithm.worker_trainer(),
    )


def build_transport(config: Config, worker: Worker, count: int, start_step: int) -> Transport:
    workers, seed = config.workers, (config.seed, start_step)  # a resumed run must not replay the first episodes
    if workers.address is not None and workers.backend != "ray":
        raise InputError("workers.address names a Ray cluster, so workers.backend must be ray")
    if count == 0 and workers.backend == "ray":
        raise InputError("workers.count: 0 runs in the calling process, so workers.backend must be local")
    if count == 0:
        return InlineTransport(worker, (*seed, 0, 0))
    if workers.backend == "ray":
        from a3c.runtime.ray.pool import RayPool

        return RayPool(worker, count, seed, workers)
    settings = workers.model_dump(include={"start_method", "timeout_seconds", "max_restarts"})
    return WorkerPool(worker, count, seed=seed, **settings)
