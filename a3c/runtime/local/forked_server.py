"""Make multiprocessing's fork server by forking this process, so that torch is imported once and its memory is shared.

multiprocessing itself starts the server as a new interpreter. It has no public way to adopt one, so this module sets
the three attributes by which it knows its server. Should that server die, it starts another in its own way.
"""

import gc
import os
import signal
import socket
import sys
import traceback
from importlib import import_module
from typing import Any, NoReturn


def is_fresh_process() -> bool:
    """Say whether a fork of this process is as safe as a new interpreter: it has one thread, no torch and no server.

    A library that is unsafe to fork, such as CUDA, wandb or OpenMP, has threads once it is in use.
    """
    if sys.platform != "linux" or "torch" in sys.modules or _known_server()._forkserver_pid:
        return False
    return os.path.isdir("/proc/self/task") and len(os.listdir("/proc/self/task")) == 1


def fork_server() -> None:
    """Fork the server. Its workers start with all that this process has imported so far."""
    address = import_module("multiprocessing.connection").arbitrary_address("AF_UNIX")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)  # it lies in a folder that only this user can enter
        listener.listen()
        watched, held = os.pipe()  # the server ends once no process holds the writing end
        for stream in filter(None, (sys.__stdout__, sys.__stderr__)):
            stream.flush()  # or each worker would print what is waiting again
        if not (pid := os.fork()):
            os.close(held)
            _serve(listener.detach(), watched)
    os.close(watched)
    server = _known_server()
    server._forkserver_address, server._forkserver_alive_fd, server._forkserver_pid = address, held, pid


def _known_server() -> Any:
    return import_module("multiprocessing.forkserver")._forkserver


def _serve(listener: int, watched: int) -> NoReturn:
    """Undo what the command has set up for itself, and serve. This must never return into the command's own code."""
    try:
        for number in signal.valid_signals():
            if callable(signal.getsignal(number)):
                signal.signal(number, signal.SIG_DFL)
        sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
        gc.freeze()  # a collection would write to every object, and so copy the shared pages
        gc.enable()
        import_module("multiprocessing.forkserver").main(listener, watched, [])
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)
