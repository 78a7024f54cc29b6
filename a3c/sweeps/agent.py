"""Run a trial for wandb's command-line agent or function agent. Both describe the trial in environment variables."""

import os
import re
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from a3c.config import Config, load_config
from a3c.errors import InputError
from a3c.runtime.signals import stop_on_signals
from a3c.sweeps.trials import CONFIG_PARAMETER, as_overrides, as_trial
from a3c.tracking.wandb_sink import swept_values
from a3c.training.continuing import changes_since_start, resumed_config

if TYPE_CHECKING:
    from a3c.training.given_env import GivenEnv
    from a3c.training.result import TrainResult

ConfigSource = Config | str | os.PathLike[str] | None
_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class AgentTrial:
    """The trial that a wandb agent has handed to this process. `swept` holds the values that wandb chose."""

    sweep_id: str
    run_id: str
    swept: dict[str, Any]

    @classmethod
    def current(cls) -> "AgentTrial | None":
        """Return the waiting trial, or None if no wandb agent started this code."""
        sweep_id, run_id = os.environ.get("WANDB_SWEEP_ID"), os.environ.get("WANDB_RUN_ID")
        if not (sweep_id and run_id) or (swept := swept_values()) is None:
            return None
        return cls(sweep_id, run_id, swept)

    def other_words(self, words: Sequence[str]) -> list[str]:
        """Remove the swept values from a command line, in any of wandb's forms. They are read from wandb's file."""
        kept, rest = [], list(words)
        while rest:
            word = rest.pop(0)
            name, space, _ = word.removeprefix("--").partition(" ")
            if word.startswith("--") and name in self.swept:
                if not space and rest and rest[0] == str(self.swept[name]):
                    rest.pop(0)
            elif not word.startswith("{") and not re.fullmatch(r"[^=]*config-[^=]*\.json", word):
                kept.append(word)
        return kept

    def config(self, source: ConfigSource, overrides: Mapping[str, Any]) -> Config:
        """Build the trial's config. Swept values win, whether or not the sweep's command passes them on."""
        source = self.swept.get(CONFIG_PARAMETER, source)
        base = source if isinstance(source, Config) else load_config(source)
        fixed = {key: value for key, value in overrides.items() if key not in self.swept}
        config = as_trial(base.updated(fixed, as_overrides(self.swept)), self.sweep_id)
        return config.updated({"run_dir": Path(config.run_dir or "runs", self.run_id), "wandb.mode": "online"})

    def run(
        self, source: ConfigSource, overrides: Mapping[str, Any], env: "GivenEnv", stop: threading.Event
    ) -> "TrainResult":
        """Train the trial. One that wandb hands out again, as after a preemption, goes on from its checkpoint."""
        from a3c.training.given_env import with_env
        from a3c.training.opening import RunOptions
        from a3c.training.run import run_training

        detector = _StartDetector()
        try:
            config, factory = with_env(self.config(source, overrides), env)
            if resuming := changes_since_start(config) == {}:
                config = resumed_config(str(config.run_dir), {})
            return run_training(config, RunOptions(factory, stop, [detector], shares_library=True), resuming)
        except Exception as error:
            if not detector.run_began:
                from a3c.tracking.wandb_client import report_failed_start

                report_failed_start(error)
            raise


class _StartDetector:
    """A sink that tells whether the run began, since only then is it closed. Such a run reports its own failure."""

    run_began = False

    def log(self, env_steps: int, metrics: Mapping[str, float]) -> None:
        pass

    def close(self, summary: Mapping[str, Any]) -> None:
        self.run_began = True


def sweep_function(
    config: ConfigSource = None, overrides: Mapping[str, Any] | None = None, *, env: "GivenEnv" = None
) -> "Callable[[], TrainResult]":
    """Make the `function` for `wandb.agent`. Each call of it trains one trial, and returns its `TrainResult`.

    Args:
        config: The config that trials start from: a `Config`, a YAML file, or the name of a shipped config.
        overrides: Dotted or nested keys that hold for every trial. The swept values win over them.
        env: The env, as for `train`.
    """
    fixed = dict(overrides or {})
    (config if isinstance(config, Config) else load_config(config)).updated(fixed)  # to refuse bad input only once

    def trial() -> "TrainResult":
        if (current := AgentTrial.current()) is None:
            raise InputError("no sweep trial is waiting: pass this function to wandb.agent(id, function=...)")
        stop = threading.Event()
        with stop_on_signals(stop):  # for a script that the command-line agent runs as its `program`
            return _shielded(lambda: current.run(config, fixed, env, stop), stop)

    return trial


def _shielded(work: "Callable[[], TrainResult]", stop: threading.Event) -> "TrainResult":
    """Do `work` in another thread, because wandb stops a trial by raising a bare `Exception` anywhere in this one."""
    ended = False
    outcome: Future[TrainResult] = Future()

    def run() -> None:
        nonlocal ended
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)
        ended = True

    thread = threading.Thread(target=run, name="a3c-trial")
    try:
        thread.start()
        while not ended:  # not `join`, which the exception cannot interrupt
            time.sleep(_POLL_SECONDS)
    except BaseException as interruption:
        stop.set()
        if not thread.is_alive() and not ended:
            raise
        thread.join()
        if type(interruption) is not Exception:
            raise
    thread.join()
    return outcome.result()
