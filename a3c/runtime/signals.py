"""Turn Ctrl-C, SIGTERM and the loss of the terminal into a request to stop the run."""

import ctypes
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def stop_on_signals(stop: threading.Event) -> Iterator[None]:
    """Set `stop` at the first signal, and exit at once at a second Ctrl-C. Does nothing off the main thread.

    In an interactive session, such as a notebook, the second raises `KeyboardInterrupt`, so the user keeps their work.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    signalled = False

    def handle(number: int, frame: object) -> None:
        nonlocal signalled
        if not signalled:
            signalled = True
            # Set it from another thread, because the interrupted code may hold the event's lock.
            setter = threading.Thread(target=stop.set)
            setter.start()
            setter.join(0.1)
        elif number == signal.SIGINT:
            if hasattr(sys, "ps1"):
                raise KeyboardInterrupt
            os._exit(128 + number)

    numbers = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGBREAK"):  # Windows's Ctrl-Break, and the closing of its console
        numbers.append(signal.SIGBREAK)
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup ignores it
        numbers.append(signal.SIGHUP)
    before = {number: signal.signal(number, handle) for number in numbers}
    if sys.platform == "win32" and "WANDB_SWEEP_ID" in os.environ:
        # wandb's agent stops a trial with Ctrl-C, yet starts it in a new process group, which switches that off.
        ctypes.windll.kernel32.SetConsoleCtrlHandler(None, False)
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
