"""Every call into wandb. These may wait for the server, and this module is imported only when wandb is on."""

import json
import logging
import netrc
import os
import secrets
import shlex
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import wandb

from a3c.config import Config
from a3c.config.wandb import WandbConfig
from a3c.errors import InputError
from a3c.tracking.files import write_atomically
from a3c.tracking.run_folder import RunFolder
from a3c.tracking.wandb_values import flatten

logger = logging.getLogger("a3c")
STEP = "env_steps"
IDENTITY_FILE = "wandb.json"
"""Which wandb run a folder belongs to. It is not in `config.yaml`, since that file also starts new runs."""
_SWEEP_LOOKUP_SECONDS = 5


def start_client(section: WandbConfig) -> None:
    """Starts wandb's helper process now, before any worker is forked. It needs no server."""
    if not hasattr(wandb, "init"):  # a `wandb/` output folder imports too
        raise InputError("wandb.mode: wandb is not installed; run `pip install wandb`")
    try:
        settings = wandb.setup().settings
    except (ValueError, wandb.Error) as error:
        raise InputError(f"wandb refuses its settings or WANDB_* variables: {error}") from None
    if section.mode == "online" and not _has_credentials(settings):
        raise InputError("wandb.mode: online needs an API key. Run `wandb login`, set WANDB_API_KEY, or use offline")


def _has_credentials(settings: wandb.Settings) -> bool:
    """Not `wandb.login()`, which waits for the server."""
    if settings.api_key or settings.identity_token_file:
        return True
    server = urlsplit(settings.base_url)
    for path in filter(None, (os.environ.get("NETRC"), "~/.netrc", "~/_netrc")):
        with suppress(OSError, netrc.NetrcParseError, UnicodeError):
            if netrc.netrc(os.path.expanduser(path)).hosts.keys() & {server.netloc, server.hostname}:
                return True
    return False


def report_failed_start(error: BaseException) -> None:
    """Mark an agent's trial as failed when it never got as far as a run of its own."""
    try:
        run = wandb.init(mode="online", reinit="create_new", settings=_settings(WandbConfig(), lambda: None))
        run.summary.update({"status": "failed", "error": f"{type(error).__name__}: {error}"})
        run.finish(exit_code=1)
    except Exception as problem:
        logger.warning("wandb could not be told of the failure: %s", problem)


def _settings(section: WandbConfig, on_stop: Callable[[], None]) -> wandb.Settings:
    # Left alone, wandb stops a run by interrupting the main thread, which under a function agent is the agent's.
    timeout = section.timeout_seconds
    return wandb.Settings(init_timeout=timeout, finish_timeout=timeout, stop_fn=on_stop, console="off", quiet=True)


class WandbRun:
    def __init__(self, config: Config, folder: RunFolder, on_stop: Callable[[], None]) -> None:
        self._config, self._folder, self._on_stop = config, folder, on_stop
        self._identity = self._read_identity()
        self._is_known = bool(self._identity)
        # A run that is resumed with wandb newly turned on brings its past along.
        self._past = [] if self._is_known else folder.read_history()
        if not self._is_known:
            section, given = config.wandb, wandb.setup().settings
            self._identity = {
                "id": given.run_id or secrets.token_hex(6),
                "project": given.project if given.sweep_id else section.project,
                "entity": given.entity if given.sweep_id else section.entity,
            }
            self._write_identity()
        self._lookup = threading.Thread(target=self._look_up_sweep_metric, name="a3c-wandb-sweep", daemon=True)
        self.sweep_metric: str | None = None

    def open(self) -> None:
        try:
            self._run = self._init(self._config.wandb.mode == "online")
        except wandb.Error as error:
            if self._config.wandb.mode != "online":
                raise
            self._run = self._init(online=False)
            folder = shlex.quote(str(Path(self._run.dir).parent))
            logger.warning("wandb: recording offline; upload it later with `wandb sync %s`. %s", folder, error)
        if not self._run.offline:
            self._identity |= {"project": self._run.project, "entity": self._run.entity}
            self._write_identity()
            if self._run.sweep_id:
                self._lookup.start()
        # Not `log(step=)`, which drops the steps that a resumed run repeats.
        self._run.define_metric(STEP)
        self._run.define_metric("*", step_metric=STEP)
        for record in self._past:
            self._run.log(record)
        self._past = []

    def _init(self, online: bool) -> wandb.Run:
        section = self._config.wandb
        # Dotted, as sweeps name them: a nested copy would sit beside the swept value.
        values = flatten(self._config.model_dump(mode="json") | {"run_dir": str(self._folder.path)}, ".")
        return wandb.init(
            **({} if wandb.setup().settings.sweep_id else self._identity),  # an agent has already named the run
            mode="online" if online else "offline",
            resume="allow" if online and self._is_known else None,
            reinit="create_new",  # never someone else's run that is still open in this process
            dir=os.environ.get("WANDB_DIR") or self._folder.path.absolute(),
            name=section.name,
            group=section.group,
            tags=section.tags or None,
            config=values,
            settings=_settings(section, self._on_stop),
        )

    def log(self, env_steps: int, metrics: Mapping[str, float]) -> None:
        self._run.log({STEP: env_steps, **metrics})

    def finish(self, summary: Mapping[str, Any]) -> None:
        try:
            self._run.summary.update(dict(summary))
            best = self._folder.checkpoints / "best.pt"
            if self._config.wandb.upload_checkpoint and best.exists():
                artifact = wandb.Artifact(f"model-{self._run.id}", "model", metadata={"score": summary["best_score"]})
                artifact.add_file(str(best))
                self._run.log_artifact(artifact, aliases=["best"])
        finally:
            self._run.finish(exit_code=int(summary["status"] == "failed"))
        if self._lookup.is_alive():
            self._lookup.join(_SWEEP_LOOKUP_SECONDS)

    def _look_up_sweep_metric(self) -> None:
        """Agents do not pass the metric's name on. It serves only a warning, so a failure here is not worth one."""
        with suppress(Exception):
            path = f"{self._run.entity}/{self._run.project}/{self._run.sweep_id}"
            self.sweep_metric = wandb.Api(timeout=_SWEEP_LOOKUP_SECONDS).sweep(path).config["metric"]["name"]

    def _read_identity(self) -> dict[str, Any]:
        path = self._folder.path / IDENTITY_FILE
        try:
            stored = json.loads(path.read_bytes())
            return {key: stored[key] for key in ("id", "project", "entity")}
        except FileNotFoundError:
            return {}
        except (ValueError, KeyError, TypeError):
            logger.warning("%s is damaged, so this goes on as a new wandb run", path)
            return {}

    def _write_identity(self) -> None:
        write_atomically(self._folder.path / IDENTITY_FILE, f"{json.dumps(self._identity)}\n".encode())
