"""Fill in a page's template, and give the page its charting library."""

from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

from a3c.tracking.files import write_atomically


class Link(NamedTuple):
    """A table's cell, which leads to the report in a folder beside the page."""

    text: str
    folder: str


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[Any]]
    """Each row's cells, which are text. On a page, a cell may also be a `Link`, or a list of cells."""


def write_page(path: Path, template: str, values: Mapping[str, Any], shares_library: bool = False) -> Path:
    """Write the page, with Plotly embedded. With `shares_library`, it loads Plotly from the folder above its own."""
    shared = share_library(path.resolve().parent.parent).name if shares_library else None
    page = filled(template, {**values, "shared_library": shared, "library": _library})
    write_atomically(path, page.encode(errors="replace"))
    return path


def filled(template: str, values: Mapping[str, Any]) -> str:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("a3c", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(template).render(values)


def share_library(folder: Path) -> Path:
    """Put one copy of Plotly in `folder`, for the pages in its subfolders, and return its path."""
    path = folder / f"plotly-{metadata.version('plotly')}.min.js"
    if not path.exists():
        own = path.with_name(f".{uuid4().hex}")  # several trials may get here at once
        write_atomically(own, _library().encode())
        try:
            own.replace(path)
        except PermissionError:  # on Windows, when another trial is putting its copy there
            own.unlink()
    return path


def _library() -> str:
    from plotly.offline import get_plotlyjs

    return str(get_plotlyjs())
