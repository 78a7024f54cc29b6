import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.processes import wait_until


@pytest.fixture
def launch(caplog):
    """`launch(a3c.train, ...)` runs it on a thread, and returns the page's address, the future and the stop event."""
    stops = []

    def start(function, *arguments):
        caplog.clear()
        stops.append(stop := threading.Event())
        future = pool.submit(function, *arguments, stop=stop)
        found = wait_until(lambda: (future.done() and future.result()) or re.search(r"page is at (\S+)", caplog.text))
        return found[1], future, stop

    with ThreadPoolExecutor() as pool:
        yield start
        for stop in stops:
            stop.set()
