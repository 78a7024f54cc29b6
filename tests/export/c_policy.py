"""Export a policy as C, compile it strictly, and call it."""

import ctypes
import re
import shutil
import subprocess

import numpy as np
import pytest

from a3c.serving.export import export_policy

STRICT = ["-pedantic", "-Wall", "-Wextra", "-Wshadow", "-Wdouble-promotion", "-Wconversion", "-Werror"]


def compiled(*arguments):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    done = subprocess.run(["cc", "-std=c99", *STRICT, *arguments, "-lm"], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


class CPolicy:
    def __init__(self, run, folder, name="policy", **options):
        self.signature = export_policy(run, source := folder / f"{name}.c", **options)
        self.source, self.path = source.read_text(), folder / f"{name}.so"
        compiled("-shared", "-fPIC", "-Wl,--no-undefined", source, "-o", self.path)
        self.library = ctypes.CDLL(str(self.path))
        self.sizes = {name: int(size) for name, size in re.findall(r"#define POLICY_(\w+)_SIZE (\d+)", self.source)}
        self.reset()

    def reset(self):
        self.state = np.zeros(self.sizes["STATE"], np.float32)

    def __call__(self, observation, mask=None, precise=False):
        observation = np.ascontiguousarray(observation, np.float64 if precise else np.float32).ravel()
        mask = np.zeros(0, np.uint8) if mask is None else np.ascontiguousarray(mask, np.uint8)
        action = np.full(self.sizes["ACTION"], np.nan, np.float32)
        assert observation.size == self.sizes["OBSERVATION"]
        arrays = observation, mask, self.state, action
        function = self.library.policy_act_double if precise else self.library.policy_act
        function(*(ctypes.c_void_p(array.ctypes.data if array.size else None) for array in arrays))
        return action
