from pathlib import Path

import pytest


def show(page, path):
    page.on("request", lambda request: request.url.startswith("file:") or pytest.fail(f"{request.url} was asked for"))
    page.goto(Path(path).resolve().as_uri())
    page.wait_for_selector("body[data-drawn]")


def chart(page, title):
    return page.locator("figure").filter(has=page.locator("figcaption", has_text=title)).locator(".chart").first
