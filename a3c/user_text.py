"""Keep users' text as text, in terminals and spreadsheets."""


def printable(text: str) -> str:
    """Spell out control characters, so that a file cannot steer the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def spreadsheet_text(text: str) -> str:
    """Stop a spreadsheet from running a cell as a formula."""
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")) else text
