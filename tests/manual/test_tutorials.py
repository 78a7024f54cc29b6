"""Each tutorial is followed as a reader would: its files are saved, and its commands and programs are run in order."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.processes import ENVIRON, ROOT, run

pytestmark = [pytest.mark.lengthy, pytest.mark.posix, pytest.mark.timeout(900)]

BLOCK = re.compile(r"(?:Save it as `(?P<file>\S+)`:\s+)?```(?P<language>\w+)\n(?P<code>.*?)```", re.DOTALL)
INTERPRETERS = {"sh": ["sh", "-ec"], "python": [sys.executable, "-c"]}


@pytest.mark.parametrize("page", sorted((ROOT / "docs").glob("tutorial-*.md")), ids=lambda page: page.stem)
def test_a_tutorial_runs_as_it_is_written(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    env = ENVIRON | {"PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])}
    for block in BLOCK.finditer(page.read_text()):
        code = re.sub(r"total_minutes=[\d.]+", "total_minutes=0.1", block["code"])  # only the waiting is cut short
        if block["file"]:
            (tmp_path / block["file"]).write_text(code)
        elif block["language"] != "text":
            result = run([*INTERPRETERS[block["language"]], code], tmp_path, timeout=400, env=env)
            assert result.returncode == 0, f"{code}\n{result.stderr}"
    assert list(tmp_path.glob("runs/*/report.html"))
