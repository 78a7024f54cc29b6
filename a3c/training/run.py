"""`train()` and `resume()`."""

import logging
import os
import re
import threading
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from a3c.algorithms import algorithm_class
from a3c.algorithms.base import RunContext
from a3c.config import Config
from a3c.errors import InputError, TrainingError
from a3c.policy import load_policy
from a3c.runtime.learner import Learner
from a3c.runtime.local.launching import exit_if_importing_main, warm_up
from a3c.runtime.signals import stop_on_signals
from a3c.tracking import RunFolder
from a3c.tracking.checkpoints import load_first_whole, load_for_acting, restore_weights
from a3c.tracking.console import ConsoleProgress
from a3c.tracking.rewards import RewardTracker
from a3c.tracking.sinks import HistorySink, Sink, TensorBoardSink
from a3c.tracking.wandb_sink import prepare_wandb, wandb_sinks
from a3c.training.assembly import build_algorithm, build_transport, build_worker, learner_device
from a3c.training.closing_episodes import log_closing_episodes
from a3c.training.monitor import Monitor
from a3c.training.sizing import check_model_size, check_run_size, resolve_worker_count
from a3c.training.task import build_task
from a3c.vector import EnvFactory

logger = logging.getLogger("a3c")


@dataclass(frozen=True)
class TrainResult:
    run_dir: Path
    summary: dict[str, Any]
    """As in `summary.json`."""

    @property
    def status(self) -> str:
        """`finished`, `solved` or `stopped`. A run that fails raises instead."""
        return str(self.summary["status"])


def train(
    config: Config, env: EnvFactory | None = None, *, stop: threading.Event | None = None, sinks: Sequence[Sink] = ()
) -> TrainResult:
    """Train as `config` says. `env` is a function that makes one env, in place of `env.id`.

    Setting `stop` ends the run cleanly, as Ctrl-C and SIGTERM do when this is called on the main thread.
    Each of `sinks` gets `log(env_steps, metrics)` at every logging step and `close(summary)` at the end.
    """
    exit_if_importing_main()
    if env is not None:
        if not callable(env):
            raise InputError(f"env must be a function that makes an env, not {type(env).__name__}")
        config = config.updated({"env.id": _importable_name(env)})
    return _run(config, env, stop, sinks, resuming=False)


def resume(
    run_dir: str | os.PathLike[str],
    overrides: Mapping[str, Any] | None = None,
    env: EnvFactory | None = None,
    *,
    stop: threading.Event | None = None,
    sinks: Sequence[Sink] = (),
) -> TrainResult:
    """Continue a run from its last whole checkpoint. A larger `total_steps` in `overrides` extends a finished one."""
    exit_if_importing_main()
    stored = RunFolder(run_dir).read_config()
    config = stored.updated(overrides or {})
    if config.run_dir is not None:
        raise InputError("run_dir: a resumed run stays in its folder. To branch from it, start a run with init_from")
    for key, before, after in (
        ("algo", stored.algo, config.algo),
        ("optim.name", stored.optim.name, config.optim.name),
    ):
        if before != after:
            raise InputError(f"{key}: this run used {before}. To go on with {after}, start a run with init_from")
    return _run(config.updated({"run_dir": run_dir}), env, stop, sinks, resuming=True)


def _importable_name(factory: EnvFactory) -> str | None:
    """So that `evaluate` and `--resume` can find the factory again, where that is possible."""
    module, name = getattr(factory, "__module__", "__main__"), getattr(factory, "__qualname__", "<none>")
    return None if module in ("__main__", "__mp_main__") or "<" in name else f"{module}:{name}"


def _run(
    config: Config, env: EnvFactory | None, stop: threading.Event | None, sinks: Sequence[Sink], resuming: bool
) -> TrainResult:
    # The run has an event of its own, so that its failure does not set the caller's.
    halt = threading.Event()
    with ExitStack() as cleanup:
        if stop is None:
            cleanup.enter_context(stop_on_signals(halt))
        cleanup.enter_context(threadpool_limits(1, "blas"))
        prepare_wandb(config)
        monitor = _open(config, env, halt, resuming, cleanup)
        config, folder, learner = monitor.config, monitor.folder, monitor.learner
        start_step = learner.counters.env_steps
        summary: dict[str, Any] = {"status": "failed"}
        monitor.sinks = list(sinks)
        cleanup.callback(lambda: _close_sinks(monitor.sinks, summary))
        try:
            monitor.sinks += [HistorySink(folder, start_step), TensorBoardSink(folder, start_step)]
            monitor.sinks += wandb_sinks(config, folder, halt)
            monitor.save()
            _learn(config, learner, stop)
            monitor.flush()
            log_closing_episodes(monitor)
            monitor.save()
            status = "solved" if learner.tracker.solved else "finished" if learner.done else "stopped"
            summary = _summary(monitor, status) | monitor.task.conclude(load_policy(folder.path), folder.path, status)
        except BaseException as error:
            summary = _summary(monitor, "failed") | {"error": f"{type(error).__name__}: {error}"}
            for attempt in (monitor.save, lambda: folder.write_summary(summary)):
                with suppress(TrainingError):  # the first error is the one to report
                    attempt()
            raise
        folder.write_summary(summary)
        _write_report(folder)
    return TrainResult(folder.path, summary)


def _open(config: Config, env: EnvFactory | None, halt: threading.Event, resuming: bool, cleanup: ExitStack) -> Monitor:
    """Build and check everything, and only then write to the run folder."""
    kind = algorithm_class(config.algo)
    if config.stop_reward is not None and not kind.may_see_rewards:
        raise InputError(f"stop_reward: {config.algo} must not act on the true reward; set it to null")
    check_model_size(config)
    device = learner_device(config)
    warm_up(config)
    if config.data.path is not None:
        config = config.updated({"data.path": Path(config.data.path).expanduser().absolute()})
    task = build_task(config, env, render=kind.needs_frames(config))

    name = re.sub(r"[^\w.-]+", "_", f"{config.algo}-{(config.env.id or 'env').rpartition(':')[2]}")
    folder = cleanup.enter_context(RunFolder.claim(config.run_dir, name, new=not resuming))
    if resuming:
        task.attach(folder.path)
    spaces, native = task.source.probe()
    algorithm = build_algorithm(config, spaces, RunContext(device, folder.path, halt))
    cleanup.callback(algorithm.close)
    count = resolve_worker_count(config, algorithm, native)
    config = config.updated({"workers.count": count})
    if resuming:
        path, checkpoint = load_first_whole(folder.checkpoints, ("last.pt", "previous.pt"))
        restore_weights(algorithm.policy, checkpoint, path)
    elif config.init_from is not None:
        path, checkpoint = load_for_acting(Path(config.init_from).expanduser())
        restore_weights(algorithm.policy, checkpoint, path)

    worker = build_worker(config, algorithm, task.source, folder.path)
    check_run_size(config, algorithm, worker, count)
    transport = cleanup.enter_context(
        build_transport(config, worker, count, start_step=checkpoint["env_steps"] if resuming else 0)
    )
    learner = Learner(
        algorithm,
        transport,
        RewardTracker(config.stop_reward),
        total_steps=config.total_steps,
        batch=config.rollout.batch,
        threads=config.threads,
        stop=halt,
    )
    monitor = Monitor(config, folder, task, learner)
    learner.on_update = monitor.on_update
    cleanup.callback(setattr, learner, "on_update", None)  # without the cycle, shared memory is freed at once
    if resuming:
        monitor.restore(path, checkpoint)
        if learner.done:
            logger.warning("this run is complete; to extend it, raise total_steps and, if it was reached, stop_reward")
    folder.begin(config)
    if not resuming:
        task.attach(folder.path)
    return monitor


def _learn(config: Config, learner: Learner, stop: threading.Event | None) -> None:
    with ExitStack() as shown:
        progress = shown.enter_context(ConsoleProgress(config.total_steps)) if config.log.console else None

        def on_poll() -> None:
            if stop is not None and stop.is_set():
                learner.stop.set()
            if progress:
                progress.show(learner.counters.env_steps, learner.counters.train_seconds, learner.tracker.mean_reward)

        on_poll()
        learner.run(on_poll)


def _close_sinks(sinks: Sequence[Sink], summary: Mapping[str, Any]) -> None:
    with ExitStack() as closing:  # one that raises must not leave the wandb run open
        for sink in reversed(sinks):
            closing.callback(sink.close, summary)


def _summary(monitor: Monitor, status: str) -> dict[str, Any]:
    counters, tracker = monitor.learner.counters, monitor.learner.tracker
    return {
        "status": status,
        "env_steps": counters.env_steps,
        "updates": counters.updates,
        "train_seconds": counters.train_seconds,
        "steps_per_second": counters.env_steps / counters.train_seconds if counters.train_seconds else 0.0,
        "mean_reward": tracker.mean_reward,
        "episodes": tracker.episodes,
        "worker_restarts": monitor.worker_restarts,
        "best_score": monitor.best["score"] if monitor.best else None,
        "compiled": monitor.learner.algorithm.choice._asdict(),
        "time_spent": counters.time_spent.summary(),
    }


def _write_report(folder: RunFolder) -> None:
    from a3c.reporting import write_report

    write_report(folder.path)
