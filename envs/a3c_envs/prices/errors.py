"""The reader's one error."""


class PriceError(ValueError):
    """Prices cannot be read for certain. The message names the file, the line and the key that settles it."""
