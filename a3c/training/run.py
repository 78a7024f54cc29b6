"""`train()` and `resume()`, and the life of a run from its opening to its report."""

import os
import threading
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

from threadpoolctl import threadpool_limits

from a3c.algorithms.base import RunContext
from a3c.config import Config
from a3c.errors import InputError
from a3c.policy import trained_policy
from a3c.runtime.local.launching import exit_if_importing_main
from a3c.runtime.signals import stop_on_signals
from a3c.support.notebook import in_notebook
from a3c.support.threads import one_torch_thread
from a3c.tracking.console import ConsoleProgress
from a3c.tracking.files import warning_of_unwritten_report
from a3c.tracking.run_folder import RunFolder, is_complete
from a3c.tracking.sinks import HistorySink, Sink, TensorBoardSink
from a3c.tracking.wandb_sink import prepare_wandb, refuse_ignored_swept_values, wandb_sinks
from a3c.training.callbacks import Callback
from a3c.training.continuing import resumed_config
from a3c.training.diagnosis.diagnosing import diagnose
from a3c.training.ending import ending_of, log_closing_episodes, summary_of, warn_of_endless_episodes
from a3c.training.given_env import GivenEnv, remember_env, with_env, with_env_to_resume
from a3c.training.monitor import Monitor
from a3c.training.opening import RunOptions, open_run
from a3c.training.result import TrainResult
from a3c.training.sizing import batch_size
from a3c.training.task import config_without_file, task_of


def train(
    config: Config | Mapping[str, Any],
    env: GivenEnv = None,
    *,
    data: Any = None,
    stop: threading.Event | None = None,
    sinks: Sequence[Sink] = (),
    callbacks: Sequence[Callback] = (),
) -> TrainResult:
    """Train a new agent, and return its run folder, summary, history and policy.

    Args:
        config: A `Config`, or a dict of dotted or nested keys to lay over the defaults.
        env: The env's id, its class, any other function that makes it, or an env to make copies of. It takes the place
            of `env.id`.
        data: Prices for a trading run, in place of `data.path`: a DataFrame, a dict of DataFrames by ticker, or a
            path. The run keeps a copy of any DataFrame.
        stop: An event that ends the run cleanly when it is set. Without one, Ctrl-C, SIGTERM and SIGHUP do that,
            provided that `train` is called on the main thread.
        sinks: Further receivers of the metrics. Each gets `log(env_steps, metrics)` at every logging step, and
            `close(summary)` at the end.
        callbacks: `Callback` objects, in addition to those that the config names.
    """
    if isinstance(config, Mapping):
        config = config_without_file({**config, "env.id": env} if isinstance(env, str) else config)
    elif not isinstance(config, Config):
        raise InputError(f"config must be a Config or a dict, not {type(config).__name__}; load_config reads a file")
    config, factory = with_env(config, env)
    if isinstance(data, str | os.PathLike):
        config, data = config.updated({task_of(config).inputs.data_key(): data}), None
    refuse_ignored_swept_values(config)
    return run_training(config, RunOptions(factory, stop, sinks, callbacks, data), resuming=False)


def resume(
    run_dir: str | os.PathLike[str],
    overrides: Mapping[str, Any] | None = None,
    env: GivenEnv = None,
    *,
    stop: threading.Event | None = None,
    sinks: Sequence[Sink] = (),
    callbacks: Sequence[Callback] = (),
) -> TrainResult:
    """Continue a run from its last whole checkpoint, and return its run folder and summary.

    Args:
        run_dir: The run's folder.
        overrides: Dotted or nested keys to change. A larger `total_steps` or `total_minutes` extends a finished run.
            `algo`, `optim.name`, `run_dir` and `init_from` cannot change, and nor can a key that would change what the
            weights mean.
        env: The env, as for `train`. It is needed only if another program gave the run one that cannot be imported.
            Another env than the run's takes its place from then on.
        stop: An event that ends the run cleanly when it is set, as for `train`.
        sinks: Further receivers of the metrics, as for `train`.
        callbacks: `Callback` objects, as for `train`. Pass again those that the run began with.
    """
    folder = RunFolder(run_dir)
    config, factory = with_env_to_resume(resumed_config(os.fspath(run_dir), overrides or {}), env)
    refuse_ignored_swept_values(config)
    return run_training(config, RunOptions(factory, stop, sinks, callbacks), resuming=not folder.is_false_start)


def run_training(config: Config, options: RunOptions, resuming: bool) -> TrainResult:
    """Carry one run from its opening to its summary and report. Every way of training ends up here."""
    exit_if_importing_main()
    # The run has an event of its own, so that its failure does not set the caller's.
    halt = threading.Event()
    outcome: dict[str, Any] = {}

    def is_stopped() -> bool:
        return halt.is_set() or bool(options.stop and options.stop.is_set())

    with ExitStack() as cleanup:
        if options.stop is None:
            cleanup.enter_context(stop_on_signals(halt))
        cleanup.enter_context(threadpool_limits(1, "blas"))
        cleanup.enter_context(one_torch_thread())
        prepare_wandb(config)
        monitor = open_run(config, options, RunContext(summary=outcome), halt, resuming, cleanup)
        config, folder, learner = monitor.config, monitor.folder, monitor.learner
        remember_env(folder.path, config, options.env)
        start_step, start_episodes = learner.counters.env_steps, learner.tracker.episodes
        write_report = partial(monitor.task.display.write_report, folder.path, folder.path, options.shares_library)
        summary: dict[str, Any] = {"status": "failed"}
        monitor.sinks = list(options.sinks)
        cleanup.callback(lambda: outcome.update(summary))
        cleanup.callback(lambda: _close_sinks(monitor.sinks, summary))
        try:
            monitor.sinks += [HistorySink(folder, start_step), TensorBoardSink(folder, start_step)]
            monitor.sinks += wandb_sinks(config, folder, halt, monitor.task.sweep_rules.check_metric)
            monitor.start()
            _learn(monitor, options.stop)
            monitor.finish()
            warn_of_endless_episodes(learner, monitor.task)
            log_closing_episodes(monitor, start_step, start_episodes)
            monitor.save()  # first, since the last race can be long
            monitor.best.finish(is_stopped)
            policy = trained_policy(folder.path)
            diagnosis = diagnose(monitor, policy, is_stopped)
            monitor.runner.close()
            summary = summary_of(monitor, ending_of(learner)) | diagnosis
            summary |= monitor.imitation.conclude(policy, is_stopped) if monitor.imitation else {}
            summary |= monitor.task.conclude(policy, folder.path, is_complete(summary), halt)
        except BaseException as error:
            failure = {"status": "failed", "error": f"{type(error).__name__}: {error}"}
            summary = summary_of(monitor, {"status": "stopped"} if isinstance(error, KeyboardInterrupt) else failure)
            for attempt in (monitor.save, partial(folder.write_summary, summary), write_report):
                with suppress(Exception):  # the first error is the one to report
                    attempt()
            raise
        folder.write_summary(summary)
        with warning_of_unwritten_report():
            write_report()
    if config.log.console and in_notebook():  # the progress bar has gone, and the cell may not show the result
        print(f"{summary['status'].capitalize()} after {summary['env_steps']:,} steps. Run folder: {folder.path}")
    return TrainResult(folder.path, summary)


def _learn(monitor: Monitor, stop: threading.Event | None) -> None:
    config, learner, display = monitor.config, monitor.learner, monitor.task.display
    with ExitStack() as shown:
        first_update_at = learner.counters.env_steps + batch_size(config, learner.algorithm, int(config.workers.count))
        start = learner.counters.env_steps, learner.counters.train_seconds
        progress = ConsoleProgress(learner.budget, first_update_at, shown, start) if config.log.console else None

        def on_poll() -> None:
            if stop is not None and stop.is_set():
                learner.stop.set()
            if progress:
                label, score = display.progress(monitor.latest, (tracker := learner.tracker).mean_reward)
                progress.show(learner.steps_taken, learner.clock.seconds, score, tracker.success_rate, label)

        on_poll()
        learner.run(on_poll)


def _close_sinks(sinks: Sequence[Sink], summary: Mapping[str, Any]) -> None:
    with ExitStack() as closing:  # one that raises must not leave the wandb run open
        for sink in reversed(sinks):
            closing.callback(sink.close, summary)
