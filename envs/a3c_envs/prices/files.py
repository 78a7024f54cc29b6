from pathlib import Path

SAMPLE_PATH = Path(__file__).parent.parent / "data" / "stocks.csv.gz"


def price_files(path: str | Path | None = None) -> list[Path]:
    path = SAMPLE_PATH if path is None else Path(path)
    return sorted(path.glob("*.csv")) if path.is_dir() else [path]
