"""The labelling page in headless Chromium, against a real run."""

import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

import a3c
from tests.offpolicy.helpers import Follow
from tests.preferences.helpers import HUMAN, saved_answers, state
from tests.processes import wait_until

playwright = pytest.importorskip("playwright.sync_api", reason="the browser tests need playwright")
CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="there is no Chromium on the PATH")
OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
# The grey of each canvas while the playhead is at a frame.
GREYS = """frame => Math.round(document.getElementById('playhead').value * 3) == frame + 1
    && [...document.querySelectorAll('canvas')].map(each => each.getContext('2d').getImageData(8, 8, 1, 1).data[0])"""


@pytest.fixture(scope="module")
def page():
    with (
        playwright.sync_playwright() as driver,
        driver.chromium.launch(executable_path=CHROMIUM, args=OFFLINE) as browser,
    ):
        yield browser.new_page()


def start(launch, run_dir):
    settings = {"run_dir": run_dir, "teacher.frames_per_second": 4}
    return launch(a3c.train, a3c.load_config(None, HUMAN | settings), Follow)


def until_open(page, status):
    page.get_by_text(status).wait_for()
    page.wait_for_selector("#choices:enabled")


def test_a_person_labels_a_run_with_the_keys_and_the_mouse(tmp_path, launch, page):
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    url, future, _ = start(launch, tmp_path)
    page.goto(url)
    until_open(page, "Pair 1 of 4")
    greys = [page.wait_for_function(GREYS, arg=frame).json_value() for frame in (0, 1)]
    page.keyboard.down("ArrowLeft")
    until_open(page, "Pair 2 of 4")
    # The clips played, and on the sides that the saved label refers to. A frame shows the state after its step.
    states = np.array(saved_answers(tmp_path)[0]["pair"])[:, 1:, 0]
    np.testing.assert_allclose(np.transpose(greys), 127.5 * (1 + states), atol=3)

    page.keyboard.down("ArrowLeft")  # still held, so it must not answer
    page.keyboard.up("ArrowLeft")
    page.keyboard.press("ArrowRight")
    until_open(page, "Pair 3 of 4")
    page.reload()
    until_open(page, "Pair 3 of 4")
    assert page.inner_text("#answered") == "2 of 5 answers"
    page.keyboard.press("ArrowUp")
    until_open(page, "Pair 4 of 4")
    page.keyboard.press("ArrowDown")
    until_open(page, "Pair 1 of 1")
    page.get_by_role("button", name="Right").click()

    assert future.result(60).status == "finished"
    page.get_by_text("The run has ended").wait_for()
    assert [line["label"] for line in saved_answers(tmp_path)] == [0, 1, 0.5, None, 1]
    assert not errors


class OtherSite(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(b"<title>Another site</title>")


def test_another_site_cannot_post_a_label_even_with_the_address(tmp_path, launch, page):
    url, _, _ = start(launch, tmp_path)
    query = wait_until(lambda: state(url)["query"])
    post = """async ([url, query]) => {
        const headers = {'Content-Type': 'application/json'}, body = JSON.stringify({query, choice: 'left'});
        for (const mode of ['no-cors', 'cors']) await fetch(url, {method: 'POST', mode, headers, body}).catch(() => {});
    }"""
    with ThreadingHTTPServer(("127.0.0.1", 0), OtherSite) as site:
        threading.Thread(target=site.serve_forever, args=(0.02,), daemon=True).start()
        page.goto(f"http://127.0.0.1:{site.server_port}/")
        site.shutdown()
    page.evaluate(post, [f"{url}label", query])
    assert state(url)["answered"] == 0
    page.goto(url)  # the control: the same script works from the page itself
    page.evaluate(post, [f"{url}label", query])
    assert state(url)["answered"] == 1
