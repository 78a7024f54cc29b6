"""The manual's links lead somewhere, and its contents list every page."""

import re

import pytest

from tests.processes import ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def links_in(page):
    """Return the file and the heading of each link within the project."""
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose_of(page)))
    parts = [target.partition("#") for target in targets if "://" not in target]
    return [((page.parent / path).resolve() if path else page, heading) for path, _, heading in parts]


def anchors_in(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_a_file_and_a_heading(page):
    links = links_in(page)
    assert [path for path, _ in links if not path.exists()] == []
    assert [(path.name, heading) for path, heading in links if heading and heading not in anchors_in(path)] == []


def test_the_readme_lists_every_page():
    pages = {page for page in (ROOT / "docs").iterdir() if page.is_file()}
    assert pages - {path for path, _ in links_in(ROOT / "README.md")} == set()
