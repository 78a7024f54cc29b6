"""The reader's one error."""


class PriceError(ValueError):
    """Prices cannot be read for certain. The message names the file, the line and the key that settles it."""


class FileProblem(Exception):
    """A `PriceError` from code that does not know which file it is reading; the reader adds the name."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


class NoBars(FileProblem):
    """A ticker has no usable bar, which matters only when no other ticker has one either."""


def quoted(text: str) -> str:
    """A file's text, short and safe enough for a message."""
    text = text.strip()
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(names: list[str], limit: int = 12) -> str:
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(map(quoted, names[:limit])) + more
