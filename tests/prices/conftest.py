import pytest

from a3c_envs.prices import ReadOptions, read_prices


@pytest.fixture
def read(tmp_path):
    """Read text or bytes as the file `x.csv`."""

    def read(content, **options):
        path = tmp_path / "x.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_prices(path, ReadOptions(**options))

    return read
