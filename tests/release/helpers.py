"""What the tests of each stored format share."""

import json

import numpy as np
import torch

from a3c.cli import main
from tests.processes import ROOT

FIXTURES = ROOT / "tests/fixtures"
TOLERANCE = 1e-4


def read_json(path):
    return json.loads(path.read_bytes())


def read_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def last(folder):
    return torch.load(folder / "checkpoints/last.pt", weights_only=True)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


def printed_json(capsys, *words):
    capsys.readouterr()
    assert main([*map(str, words), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def assert_holds(actual, expected, tolerance=TOLERANCE, ignore=(), at=""):
    """All of `expected` is in `actual`, to which a later release may have added keys."""
    if isinstance(expected, dict):
        for key in expected.keys() - set(ignore):
            assert key in actual, f"{at}/{key} is missing"
            assert_holds(actual[key], expected[key], tolerance, ignore, f"{at}/{key}")
    elif isinstance(expected, list | tuple):
        assert len(actual) == len(expected), at
        for index, item in enumerate(expected):
            assert_holds(actual[index], item, tolerance, ignore, f"{at}/{index}")
    elif isinstance(expected, torch.Tensor | float):
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, err_msg=at)
    else:
        assert actual == expected, at


def optimiser_steps(state, at=""):
    """The step count of each optimiser within `state`, by its place."""
    if not isinstance(state, dict):
        return {}
    if "param_groups" in state:
        return {at: min(int(moments["step"]) for moments in state["state"].values())}
    return {place: steps for key in state for place, steps in optimiser_steps(state[key], f"{at}/{key}").items()}
