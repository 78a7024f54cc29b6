"""Start child processes. Nothing here imports torch, so the fork server can start before torch is loaded."""

import gc
import multiprocessing
import multiprocessing.util
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from itertools import takewhile
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

from a3c.config.schema import CoreConfig
from a3c.errors import InputError, TrainingError
from a3c.runtime.local.forked_server import fork_server

MISSING_GUARD_EXIT = 78
_starting = threading.RLock()


def process_context(start_method: str, kernels: bool = True, forked: bool = False) -> Any:
    """Return the multiprocessing context, and start its fork server, which loads torch and the kernels once.

    With `forked`, they are loaded here and the server is a fork of this process, which `is_fresh_process` must allow.
    """
    available = multiprocessing.get_all_start_methods()
    if start_method == "auto":
        # macOS's own libraries are not safe to use after a fork.
        start_method = "forkserver" if "forkserver" in available and sys.platform != "darwin" else "spawn"
    if start_method not in available:
        raise InputError(f"workers.start_method: this system has only {', '.join(available)}")
    context = multiprocessing.get_context(start_method)
    if start_method != "fork" and os.name == "posix":
        from multiprocessing import forkserver, resource_tracker

        # The resource tracker gets a block of its own, because starting it unblocks Ctrl-C.
        with interrupts_blocked(), _current_folder_hidden():
            resource_tracker.ensure_running()
        if start_method == "forkserver":
            preloaded = f"a3c.runtime.local.{'preloaded_kernels' if kernels else 'preloaded'}"
            context.set_forkserver_preload([preloaded])
            if forked:
                import_module(preloaded)
                with interrupts_blocked():
                    fork_server()
            with interrupts_blocked(), _current_folder_hidden():
                forkserver.ensure_running()
    return context


def start_fork_server(config: CoreConfig, forked: bool = False) -> Any:
    """Start the fork server early, so that it is ready when the workers are wanted.

    Returns the multiprocessing context of the run's local workers, or None if it has none.
    """
    if config.workers.count == 0 or config.workers.backend != "local":
        return None
    return process_context(config.workers.start_method, config.compiled is not False, forked)


@contextmanager
def gc_frozen_imports() -> Iterator[None]:
    """Import without garbage collection, since each pass over torch's objects takes a tenth of a second.

    It freezes all objects, so use it only in our own processes, never in a user's.
    """
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_collecting:
            gc.enable()


@contextmanager
def interrupts_blocked() -> Iterator[None]:
    """Block SIGINT and SIGHUP. A child inherits the block, so neither can end it while it imports."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGHUP})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def safe_child_imports() -> Iterator[None]:
    """Keep a child that starts here from importing the wrong things.

    If the main script was piped in, the child would try to import it from the file `<stdin>`, though it needs nothing
    from it. The current folder is also hidden from the child's first imports.
    """
    main = vars(sys.modules["__main__"])
    hidden = {} if os.path.exists(main.get("__file__") or os.curdir) else {"__file__": main.pop("__file__")}
    try:
        with _current_folder_hidden():
            yield
    finally:
        main.update(hidden)


@contextmanager
def _current_folder_hidden() -> Iterator[None]:
    """Start children with `-P`, since `python -c` would take a `random.py` here for Python's own module.

    A child is given this process's `sys.path` once it runs. multiprocessing has no public way to add the flag, and
    PYTHONSAFEPATH would also reach the programs that envs and other threads start.
    """
    # In a checkout the folder stays visible, or the fork server might not find the same a3c as this process did.
    is_checkout = os.path.realpath(os.curdir) == str(Path(__file__).resolve().parents[3])
    util = vars(multiprocessing.util)
    with _starting:
        usual = util["_args_from_interpreter_flags"]
        util["_args_from_interpreter_flags"] = usual if is_checkout else lambda: [*usual(), "-P"]
        try:
            yield
        finally:
            util["_args_from_interpreter_flags"] = usual


def start_child(context: Any, name: str, target: Callable[..., None], *arguments: Any) -> Any:
    """Start and return a daemon process that calls `target(*arguments)`."""
    process = context.Process(target=target, args=arguments, name=name, daemon=True)
    try:
        with interrupts_blocked(), safe_child_imports():
            process.start()
    except (EOFError, ConnectionError) as error:
        raise _fork_server_error(error) from error
    return process


def _fork_server_error(error: Exception) -> TrainingError:
    """Explain a dead fork server, which multiprocessing reports as an EOFError or a refused connection."""
    library = os.path.dirname(os.__file__)
    earlier = takewhile(lambda folder: folder != library, sys.path)
    files = (file for folder in earlier for file in Path(folder).glob("*.py"))
    names = ", ".join(str(file) for file in files if file.stem in sys.stdlib_module_names)
    advice = f"Rename {names}: Python's own module of that name is hidden" if names else "Its own message is above"
    return TrainingError(f"the process that starts workers has ended ({type(error).__name__}). {advice}")


def exit_if_importing_main() -> None:
    """Exit quietly in a worker that is importing a script with no `__main__` guard. Its parent explains why."""
    if getattr(multiprocessing.current_process(), "_inheriting", False):
        os._exit(MISSING_GUARD_EXIT)


def detach_from_terminal() -> None:
    """Ignore Ctrl-C, since the main process decides how a run stops, and lead a new process group.

    The processes that this one's envs start join that group, so they can be ended together.
    """
    if sys.platform == "win32":
        for number in (signal.SIGINT, signal.SIGBREAK):
            signal.signal(number, signal.SIG_IGN)
        return
    os.setsid()
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)  # not SIG_IGN, which a simulator would inherit
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT, signal.SIGHUP})


def die_with_parent() -> None:
    """Make this process end when its parent does, even if the parent is killed."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    if sys.platform == "linux":
        import fcntl

        # The kernel sends a fatal SIGIO when the parent's end closes, even if an env is stuck holding the GIL.
        fcntl.fcntl(parent.sentinel, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(parent.sentinel, fcntl.F_SETFL, os.O_ASYNC)

    def watch(first_parent: int) -> None:
        # Under fork, other children can hold the parent's end open.
        while not wait([parent.sentinel], 0.5) and os.getppid() == first_parent:
            pass
        os._exit(1)

    threading.Thread(target=watch, args=(os.getppid(),), daemon=True).start()
