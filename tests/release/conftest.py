import shutil

import pytest

from tests.release.helpers import FIXTURES


@pytest.fixture
def stored(request, tmp_path, monkeypatch):
    """Copies a fixture of the test module's `FORMAT`, and returns the copy of the folder that is named."""
    monkeypatch.chdir(tmp_path)

    def copy(name):
        top = name.partition("/")[0]
        shutil.copytree(FIXTURES / request.module.FORMAT / top, tmp_path / top)
        return tmp_path / name

    return copy
