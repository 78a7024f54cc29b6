"""The labelling page in headless Chromium, against a real run."""

import json
import re
import signal
import subprocess
import sys
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

import a3c
from a3c.algorithms.preferences.reward_model import RewardModel
from a3c.tracking.checkpoints import load_checkpoint
from tests.offpolicy.helpers import Follow
from tests.preferences.helpers import HUMAN, answer, request, saved_answers, state
from tests.processes import wait_until

pytestmark = pytest.mark.lengthy

# The grey of each canvas while the playhead is at a frame.
GREYS = """frame => Math.round(document.getElementById('playhead').value * 3) == frame + 1
    && [...document.querySelectorAll('canvas')].map(each => each.getContext('2d').getImageData(8, 8, 1, 1).data[0])"""
# Answers "left" just before the page's next answer. Playwright's own routing can stall requests as it is turned off.
ANOTHER_TAB_IS_FIRST = """() => {
    const usual = window.fetch;
    window.fetch = async (url, options) => {
        if (url === 'label') {
            window.fetch = usual;
            await usual(url, {...options, body: JSON.stringify({...JSON.parse(options.body), choice: 'left'})});
        }
        return usual(url, options);
    };
}"""


def start(launch, run_dir, **settings):
    settings |= {"run_dir": run_dir, "teacher.frames_per_second": 4}
    return launch(a3c.train, a3c.load_config(None, HUMAN | settings), Follow)


def until_open(page, status):
    page.get_by_text(status).wait_for()
    page.wait_for_selector("#choices [aria-disabled=false]")


def test_a_person_labels_a_run_with_the_keys_and_the_mouse(tmp_path, launch, page):
    url, future, _ = start(launch, tmp_path, **{"teacher.instruction": "Prefer <b>grey</b>"})
    page.goto(url.removesuffix("/"))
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
    page.get_by_text("Training has finished").wait_for()
    assert (page.inner_text("#steps"), page.inner_text("#instruction")) == ("200 of 200 steps", "Prefer <b>grey</b>")
    assert [line["label"] for line in saved_answers(tmp_path)] == [0, 1, 0.5, None, 1]


def test_a_slip_is_undone_and_a_double_click_answers_once(tmp_path, launch, page):
    url, _, stop = start(launch, tmp_path)
    page.goto(url)
    until_open(page, "Pair 1 of 4")
    left = page.get_by_role("button", name="Left")
    left.click()
    page.get_by_text("Pair 2 of 4").wait_for()
    # The second click is made by the page itself on the pair's first frame, however slow this machine is.
    page.evaluate("""() => new Promise(done => {
        const isBack = () => document.body.innerText.includes('Pair 1') && !document.querySelector('.waiting');
        const left = document.querySelector('#choices button');
        const check = () => isBack() ? done(left.click()) : requestAnimationFrame(check);
        document.dispatchEvent(new KeyboardEvent('keydown', {key: 'z'}));
        check();
    })""")
    until_open(page, "Pair 1 of 4")
    assert state(url)["answered"] == 0
    page.keyboard.press("ArrowRight")
    until_open(page, "Pair 2 of 4")
    assert page.inner_text("#last") == "Last answer: Right"
    first, undo, second = saved_answers(tmp_path)
    assert (first["label"], undo, second) == (0, {"undo": True}, first | {"label": 1})
    stop.set()
    page.get_by_text("The run was stopped").wait_for()


def test_space_presses_a_button_that_the_keyboard_chose_but_not_one_that_was_clicked(tmp_path, launch, page):
    page.goto(start(launch, tmp_path)[0])
    until_open(page, "Pair 1 of 4")
    page.get_by_role("button", name="Left").click()
    until_open(page, "Pair 2 of 4")
    page.keyboard.press("Space")
    page.get_by_role("button", name="Right").focus()
    for place in (3, 4):
        page.keyboard.press("Space")
        until_open(page, f"Pair {place} of 4")
    assert [line["label"] for line in saved_answers(tmp_path)] == [0, 1, 1]


def test_an_undo_in_the_last_update_reaches_the_model_and_none_is_taken_after_it(tmp_path, launch, page, monkeypatch):
    fitted, fit, reached, may_go_on = [], RewardModel.fit, threading.Semaphore(0), threading.Semaphore(0)
    monkeypatch.setattr(RewardModel, "fit", lambda *given: fitted.append(given[2].tolist()) or fit(*given))

    class Waits(a3c.Callback):
        every_steps = HUMAN["total_steps"]

        def on_step(self, run):
            reached.release()
            may_go_on.acquire(timeout=60)

        on_end = on_step

    config = a3c.load_config(None, HUMAN | {"run_dir": tmp_path, "pebble.budget": 4})
    url, future, _ = launch(partial(a3c.train, callbacks=[Waits()]), config, Follow)
    for choice in ("left", "right", "left", "right"):
        answer(url, choice)
    assert reached.acquire(timeout=60)
    page.goto(url)
    page.locator("#undo[aria-disabled=false]").click()
    page.get_by_text("3 of 4 answers").wait_for()
    may_go_on.release()
    page.get_by_text("the run is saving its results").wait_for()
    assert (page.get_attribute("#undo", "aria-disabled"), page.title()) == ("true", "Ended · a3c")
    assert request(f"{url}label", {"query": state(url)["turn"], "choice": "undo"})[0] == 409
    may_go_on.release()
    assert future.result(60).status == "finished"
    stored = load_checkpoint(tmp_path / "checkpoints/last.pt")["algorithm"]["feedback"]
    assert fitted[-1] == stored["labels"]["values"] == [0, 1, 0]


def test_clips_can_be_paused_and_slowed(tmp_path, launch, page):
    page.goto(start(launch, tmp_path)[0])
    until_open(page, "Pair 1 of 4")
    # Frames are drawn by hand from here on, 50 ms apart, so that the machine's speed does not count.
    page.evaluate("""() => new Promise(done => {
        window.requestAnimationFrame = next => { window.next = next; window.now ??= performance.now(); done(); };
    })""")
    changes = """() => {
        const seen = Array.from({length: 200}, () => (next(now += 50), document.getElementById('playhead').value));
        return seen.filter((value, at) => at && value != seen[at - 1]).length;
    }"""
    assert 23 <= page.evaluate(changes) <= 25  # eight times through three frames and a rest
    page.keyboard.press("s")
    assert 5 <= page.evaluate(changes) <= 7
    page.keyboard.press("p")
    assert page.evaluate(changes) == 0


def test_an_answer_that_was_not_saved_is_said_to_be(tmp_path, launch, page):
    url, future, _ = start(launch, tmp_path)
    page.goto(url)
    until_open(page, "Pair 1 of 4")
    page.evaluate(ANOTHER_TAB_IS_FIRST)
    page.keyboard.press("ArrowRight")
    page.get_by_text("Your answer “Right” was not saved: another tab").wait_for()
    until_open(page, "Pair 2 of 4")
    page.locator("#problem").wait_for(state="hidden")
    (tmp_path / "labels").rename(tmp_path / "moved")
    (tmp_path / "labels").touch()
    page.keyboard.press("ArrowUp")
    page.get_by_text("Your answer “Equal” was not saved: cannot save").wait_for()
    page.get_by_text("The run failed: TrainingError: cannot save").wait_for()
    assert isinstance(future.exception(60), a3c.TrainingError)


@pytest.mark.posix
def test_a_suspended_run_and_a_killed_one_are_told_from_one_that_ended(tmp_path, page):
    script = "import a3c, json, sys; a3c.train(a3c.load_config(None, json.loads(sys.argv[1])))"
    settings = json.dumps(HUMAN | {"run_dir": str(tmp_path), "env.id": "tests.offpolicy.helpers:Follow"})
    with subprocess.Popen([sys.executable, "-c", script, settings], stderr=subprocess.PIPE, text=True) as run:
        try:
            page.goto(next(found[1] for line in run.stderr if (found := re.search(r"page is at (\S+)", line))))
            until_open(page, "Pair 1 of 4")
            assert page.inner_text("#env") == "tests.offpolicy.helpers:Follow"
            run.send_signal(signal.SIGSTOP)
            page.keyboard.press("ArrowLeft")
            page.get_by_text("The run does not respond").wait_for()
            assert page.title() == "Not responding · a3c"
            run.send_signal(signal.SIGCONT)
            until_open(page, "Pair 2 of 4")
            assert page.title() == "Which is better? · a3c"
        finally:
            run.kill()
    page.get_by_text("it was killed").wait_for()
    assert page.title() == "Unreachable · a3c"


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
