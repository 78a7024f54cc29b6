import io
import json
import re
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Event

import numpy as np
import pytest
from PIL import Image

import a3c
from a3c.algorithms.base import RunContext
from a3c.algorithms.preferences.journal import Journal
from a3c.algorithms.preferences.open_query import OpenQuery, Question
from a3c.algorithms.preferences.reward_model import RewardModel
from a3c.algorithms.preferences.server import LabelServer
from a3c.tracking.checkpoints import load_checkpoint
from a3c.tracking.run_folder import RunFolder
from a3c.vector import Spaces
from tests.episodic.helpers import build
from tests.offpolicy.helpers import Follow
from tests.preferences.helpers import HUMAN, answer, request, saved_answers, state
from tests.processes import wait_until


def config(run_dir, **settings):
    return a3c.load_config(None, HUMAN | {"run_dir": run_dir} | settings)


@pytest.mark.parametrize("length", [3, 10])
def test_a_clip_shows_its_own_segment_and_the_pool_is_bounded(tmp_path, length):
    settings = HUMAN | {"sac.random_steps": 1000, "pebble.segment": length, "pebble.every_steps": 1, "teacher.clips": 6}
    spaces = Spaces(Follow.observation_space, Follow.action_space)
    with closing(build(settings, spaces, RunContext(run_dir=tmp_path))) as pebble:
        with closing(a3c.Worker(pebble.policy, Follow, envs=2, steps=7, recorders=pebble.recorders)) as worker:
            worker.open(0)
            slot = worker.empty_rollout()
            for _ in range(12):
                worker.produce(slot)
                pebble.update(slot)
        teacher, segments = pebble.feedback.teacher, pebble.feedback.segments
    assert teacher.can_judge(segments.available()).tolist() == list(teacher.pool.clips)
    assert len(teacher.pool.clips) == 6
    for end, clip in teacher.pool.clips.items():
        greys = np.asarray(Image.open(io.BytesIO(clip)))[8::16, 8::16, 0].ravel()[: length - 1]
        later_states = pebble.replay.states(segments.steps(np.array(end)))[1:, 0]
        np.testing.assert_allclose(greys, 127.5 * (1 + later_states), atol=3)


@pytest.mark.lengthy
def test_waiting_for_a_person_is_no_hang_and_filming_ends_with_the_budget(tmp_path, launch):
    settings = {"workers.count": 1, "workers.timeout_seconds": 2}
    url, future, _ = launch(a3c.train, config(tmp_path, **settings), Follow)
    began = time.monotonic()
    wait_until(lambda: state(url)["query"])
    time.sleep(3)
    for choice in ("left", "right", "equal", "skip", "left"):
        answer(url, choice)
    summary = future.result(60).summary
    took = time.monotonic() - began + RunFolder(tmp_path).read_history()[0]["time/train_seconds"]
    assert (summary["status"], summary["worker_restarts"]) == ("finished", 0)
    assert summary["time_spent"]["person_seconds"] >= 3
    spent = load_checkpoint(tmp_path / "checkpoints/last.pt")["counters"]["time_spent"]
    assert max(summary["train_seconds"], spent["worker_waiting"], spent["learning"]) < took - 3
    assert [line["label"] for line in saved_answers(tmp_path)] == [0, 1, 0.5, None, 0]
    clips = load_checkpoint(tmp_path / "checkpoints/last.pt")["algorithm"]["feedback"]["teacher"]
    assert 60 < max(clips["clips"]) < 120
    with pytest.raises(OSError, match="refused"):
        state(url)


@pytest.mark.lengthy
def test_labels_survive_a_kill_and_a_stop(tmp_path, launch):
    script = "import a3c, json, sys; a3c.train(a3c.load_config(None, json.loads(sys.argv[1])))"
    settings = HUMAN | {"run_dir": str(tmp_path), "env.id": "tests.offpolicy.helpers:Follow"}
    with subprocess.Popen(
        [sys.executable, "-c", script, json.dumps(settings)], stderr=subprocess.PIPE, text=True
    ) as run:
        try:
            url = next(found[1] for line in run.stderr if (found := re.search(r"page is at (\S+)", line)))
            answer(url, "left")
            answer(url, "right")
        finally:
            run.kill()

    url, future, stop = launch(a3c.resume, tmp_path)
    wait_until(lambda: state(url)["query"])
    assert (state(url)["answered"], state(url)["round_size"]) == (2, 2)
    answer(url, "equal")
    stop.set()
    assert future.result(60).status == "stopped"

    url, future, _ = launch(a3c.resume, tmp_path)
    answer(url, "skip")
    answer(url, "left")
    assert future.result(60).status == "finished"
    assert [line["label"] for line in saved_answers(tmp_path)] == [0, 1, 0.5, None, 0]
    assert len({str(sorted(line["pair"])) for line in saved_answers(tmp_path)}) == 5
    last = RunFolder(tmp_path).read_history()[-1]
    assert [last[f"preferences/{name}"] for name in ("queries", "skipped", "ties")] == [5, 1, 1]

    shutil.rmtree(tmp_path / "labels")
    with pytest.raises(a3c.InputError, match="holds 0 answers, but 5 were given"):
        a3c.resume(tmp_path)


def test_a_rounds_last_answer_can_be_taken_back_while_the_agent_trains(tmp_path, launch, monkeypatch):
    fitted, fit = [], RewardModel.fit
    monkeypatch.setattr(RewardModel, "fit", lambda *given: fitted.append(given[2].tolist()) or fit(*given))
    url, future, stop = launch(a3c.train, config(tmp_path, total_steps=10**7, **{"pebble.budget": 4}), Follow)
    for _ in range(4):
        answer(url, "left")
    wait_until(lambda: fitted)
    for choice in ("right", None):
        assert request(f"{url}label", {"query": state(url)["turn"], "choice": "undo"})[0] == 200
        if choice:
            answer(url, choice)
            wait_until(lambda: len(fitted) == 2)
    stop.set()
    future.result(60)
    assert fitted[:2] == [[0, 0, 0, 0], [0, 0, 0, 1]]

    url, future, stop = launch(a3c.resume, tmp_path)
    answer(url, "equal")
    wait_until(lambda: fitted[-1] == [0, 0, 0, 0.5])


def test_a_new_run_neither_adopts_nor_overwrites_labels_in_its_folder(tmp_path, launch):
    def run(function, *arguments, choices=()):
        url, future, stop = launch(function, *arguments)
        wait_until(lambda: state(url)["query"])
        answered = state(url)["answered"]
        for choice in choices:
            answer(url, choice)
        stop.set()
        future.result(60)
        return answered

    run(a3c.train, config(tmp_path / "old"), Follow, choices=["left", "left"])
    shutil.copytree(tmp_path / "old/labels", tmp_path / "new/labels")
    assert run(a3c.train, config(tmp_path / "new"), Follow, choices=["right"]) == 0
    assert run(a3c.resume, tmp_path / "new") == 1
    (old,) = (tmp_path / "old/labels").iterdir()
    assert (tmp_path / "new/labels" / old.name).read_text() == old.read_text()


def test_only_the_page_itself_can_answer_and_only_once(tmp_path):
    query, stop = OpenQuery(Journal(tmp_path, "abc")), Event()
    query.begin_round([Question(np.zeros((2, 1, 1)), (b"left", b"right"))])
    with closing(LabelServer(query, 0)) as server, ThreadPoolExecutor() as pool:
        asking = pool.submit(query.wait, stop)
        try:
            url, (host, port) = server.url, server.server_address
            good = {"query": wait_until(lambda: state(url)["query"]), "choice": "right"}
            assert host == "127.0.0.1"
            for wrong in (f"http://{host}:{port}/", f"http://{host}:{port}/guess/"):
                assert request(wrong)[0] == request(f"{wrong}label", good)[0] == 403
            for headers in (
                {"Origin": "http://127.0.0.1:1"},
                {"Host": "other.invalid"},
                {"Content-Type": "text/plain"},
            ):
                assert request(f"{url}label", good, **headers)[0] == 403
            for body in (b"{", [], good | {"choice": "best"}, good | {"choice": []}, good | {"padding": "x" * 2000}):
                assert request(f"{url}label", body)[0] == 400
            assert request(f"{url}label", good | {"query": "stale"})[0] == 409
            assert request(f"{url}server.py")[0] == request(f"{url}clip/stale/0")[0] == 404
            assert not query.answers()
            assert [request(f"{url}label", good)[0] for _ in range(2)] == [200, 409]
            assert [label for _, label in asking.result(30)] == [1]
            with pytest.raises(a3c.InputError, match=r"teacher\.port"):
                LabelServer(query, port)
        finally:
            stop.set()


def test_a_label_that_cannot_be_saved_fails_the_run(tmp_path, launch):
    (tmp_path / "labels").touch()
    url, future, _ = launch(a3c.train, config(tmp_path), Follow)
    with pytest.raises((AssertionError, OSError)):
        answer(url, "left")
    with pytest.raises(a3c.TrainingError, match="cannot save a label"):
        future.result(60)
