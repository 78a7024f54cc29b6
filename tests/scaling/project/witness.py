"""Tells the test on which nodes envs ran, and makes each fault that it orders happen once."""

import os
import re
import signal
from pathlib import Path


class Witness:
    def __init__(self):
        self.steps = 0
        self.folder = Path(os.environ["WITNESS"])

    def step(self):
        self.steps += 1
        if self.steps != 40:
            return
        (self.folder / os.environ["NODE_NAME"]).touch()
        ordered = self.folder.with_name("faults").read_text().split()
        fault = next(filter(self.claim, ordered), None)
        if fault == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        elif fault == "hang":
            re.match("(a+)+b", "a" * 100)  # holds the GIL
        elif fault == "raise":
            raise RuntimeError("the corridor collapsed")

    def claim(self, fault):
        """One system call both looks and claims, since workers in lockstep get here together."""
        try:
            (self.folder / fault).touch(exist_ok=False)
        except FileExistsError:
            return False
        return True
