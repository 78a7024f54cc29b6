"""Train whole runs as Ray tasks, for sweeps, seeds and walk-forward."""

import itertools
import logging
import pickle
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import cloudpickle

from a3c.config import Config
from a3c.config.paths import inputs_of
from a3c.errors import InputError, TrainingError
from a3c.runtime.executor import Executor, Job, with_fixed_threads
from a3c.runtime.ray import files
from a3c.runtime.ray.cluster import cause_of, connected, node_cpus, process_folder, ray
from a3c.runtime.ray.files import Files
from a3c.runtime.ray.stop_signals import StopSignals
from a3c.runtime.supervision import Failure

logger = logging.getLogger("a3c")


_ATTEMPTS = 3
_POLL_SECONDS = 0.2
_STOP_SECONDS = 30.0


class RayExecutor(Executor):
    """Runs jobs on any node, with no shared disk. `address` is `local`, `auto` or HOST:PORT.

    `gather_inputs(config)` imports the user's modules that a run needs, and returns the files that it reads.
    `parallel` jobs run at once, or else as many like `typical` as the cluster has CPUs for.
    """

    def __init__(
        self,
        stop: threading.Event,
        gather_inputs: Callable[[Config], list[Path]],
        address: str,
        typical: Config,
        parallel: int | None,
    ) -> None:
        super().__init__(stop)
        self._gather_inputs, self._numbers = gather_inputs, itertools.count()
        self._packing = threading.Lock()
        self._packed: dict[str, tuple[Any, Any]] = {}
        with ExitStack() as held:
            held.enter_context(connected(None if address == "local" else address, key="--ray"))
            if typical.device.startswith("cuda:"):
                logger.warning("warning: Ray gives each run a GPU of its own choice, not %s", typical.device)
            needed = _resources(_for_node(typical))
            fitting = sum(cpus // needed["num_cpus"] for cpus in node_cpus())
            self._slots = parallel or (min(fitting, _cluster_gpus()) if needed["num_gpus"] else fitting)
            here = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(
                ray.get_runtime_context().get_node_id(), soft=False
            )
            actor_class: Any = ray.remote(StopSignals)
            self._signals = actor_class.options(num_cpus=0, scheduling_strategy=here).remote()
            held.callback(ray.kill, self._signals)
            self._threads = held.enter_context(ThreadPoolExecutor(self._slots, "a3c-trial"))
            self._held = held.pop_all()

    def slots(self) -> int:
        return self._slots

    def submit(self, job: Job) -> Future[Any]:
        """Start the job. Its future ends once its run folders are back, even if it failed or `stop` was set."""
        return self._threads.submit(self._run, job._replace(configs=list(map(_for_node, job.configs))))

    def close(self) -> None:
        super().close()
        self._held.close()

    def _run(self, job: Job) -> Any:
        name = Path(str(job.configs[0].run_dir)).name
        for attempt in itertools.count(1):
            try:
                outcome, folders = self._attempt(job)
                break
            except ray.exceptions.RayError as error:
                if attempt == _ATTEMPTS or self.stop.is_set():
                    raise TrainingError(f"{name} was lost on Ray: {cause_of(error)}") from None
                logger.warning("%s was lost on Ray (%s); starting it again", name, cause_of(error))
        for config, contents in zip(job.configs, folders, strict=True):
            try:
                files.write_files(contents, Path(str(config.run_dir)))
            except OSError as error:
                raise TrainingError(f"cannot write {error.filename or config.run_dir}: {error.strerror}") from None
        if isinstance(outcome, Failure):
            raise (outcome.fatal or TrainingError)(f"{name}: {outcome.reason}\n{outcome.traceback}".rstrip())
        return pickle.loads(outcome)

    def _attempt(self, job: Job) -> Any:
        if self.stop.is_set():
            raise ray.exceptions.TaskCancelledError
        configs = job.configs
        number, (modules, inputs) = next(self._numbers), self._inputs(configs[0])
        progress = {name: data for config in configs for name, data in files.earlier_progress(config).items()}
        reference = _task(configs[0]).remote(
            cloudpickle.dumps(job.function), configs, modules, inputs, progress, self._signals, number
        )
        deadline = None
        while not ray.wait([reference], timeout=_POLL_SECONDS)[0]:
            if deadline is None and self.stop.is_set():
                began = ray.get(self._signals.stop.remote(number))
                deadline = time.monotonic() + (_STOP_SECONDS if began else 0)
            if deadline is not None and time.monotonic() >= deadline:
                ray.cancel(reference, force=True)
                raise ray.exceptions.TaskCancelledError
        return ray.get(reference)

    def _inputs(self, config: Config) -> tuple[Any, Any]:
        """Return references to the user's modules and the input files. Trials with the same inputs share them."""
        code = config.algo, config.task, config.callbacks, config.env, config.model.encoder, config.model.network
        key = repr((code, config.task_settings, config.data, inputs_of(config), config.init_from, config.imitation))
        with self._packing:
            if key not in self._packed:
                inputs = files.input_files(config, self._gather_inputs(config))
                self._packed[key] = ray.put(files.user_modules()), ray.put(inputs)
            return self._packed[key]


def _for_node(config: Config) -> Config:
    """Adapt `config` to run within one node. `workers.count: auto` becomes 0, which fills a cluster best."""
    count = 0 if config.workers.count == "auto" else config.workers.count
    workers = {"backend": "local", "address": None, "count": count}
    device = config.device.partition(":")[0]  # a run sees only the GPU that it was given
    config = with_fixed_threads(config).updated({"workers": workers, "device": device, "log.console": False})
    return files.with_absolute_paths(config)


def _cluster_gpus() -> int:
    return int(ray.cluster_resources().get("GPU", 0))


def _resources(config: Config) -> dict[str, int]:
    """Return what a run reserves. It is never more than one node has, or Ray would wait for such a node for ever."""
    gpus, most = int(config.device == "cuda" or (config.device == "auto" and _cluster_gpus() > 0)), max(node_cpus())
    if not most:
        raise InputError("--ray: no node of the cluster offers a CPU")
    if gpus and not _cluster_gpus():
        raise InputError(f"device: {config.device} is not available, as the Ray cluster has no GPU; use cpu")
    return {"num_cpus": min(int(config.workers.count) + config.threads, most), "num_gpus": gpus}


def _task(config: Config) -> Any:
    """Return the Ray task for a run. A process that used a GPU stays bound to it, so it serves only one trial."""
    resources = _resources(config)
    options: dict[str, Any] = {"max_retries": 0, "max_calls": int(resources["num_gpus"] > 0), **resources}
    return ray.remote(**options)(_run_on_node)  # `.options()` does not take `max_calls`


def _run_on_node(
    function: bytes, configs: list[Config], modules: Files, inputs: Files, progress: Files, signals: Any, number: int
) -> tuple[bytes | Failure, list[Files]]:
    """Run a job in a temporary folder, and return its pickled result or its failure, and its run folders."""
    stop = threading.Event()

    def watch() -> None:
        with suppress(ray.exceptions.RayError):
            while not ray.get(signals.is_stopped.remote(number)) and not stop.wait(_POLL_SECONDS):
                pass
        stop.set()

    threading.Thread(target=watch, daemon=True).start()
    with tempfile.TemporaryDirectory(prefix="a3c-trial-") as folder:
        root = Path(folder).resolve()
        moved = [files.with_absolute_paths(config, root) for config in configs]
        outcome: bytes | Failure
        try:
            files.install_modules(modules, process_folder())
            files.write_files(inputs | progress, root)
            for config in moved:
                files.adopt_progress(config)
            outcome = cloudpickle.dumps(pickle.loads(function)(stop, *moved))
        except Exception as error:
            failure = Failure(str(error)) if isinstance(error, TrainingError) else Failure.of(error)
            outcome = failure._replace(reason=failure.reason.replace(str(root), ""))
        finally:
            stop.set()
        return outcome, [files.run_files(config, root) for config in moved]
