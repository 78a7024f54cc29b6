"""Training in a real Jupyter kernel, which is driven as a notebook drives it."""

import json
import os

import pytest

from a3c.tracking.run_folder import RunFolder
from tests.processes import ROOT

pytestmark = [pytest.mark.lengthy, pytest.mark.posix, pytest.mark.timeout(400)]

FIRST_CELL = """
import a3c, gymnasium as gym, numpy as np, pathlib, time

class Pick(gym.Env):
    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.ones(1, np.float32), {}

    def step(self, action):
        return np.ones(1, np.float32), float(action), True, False, {}

SMALL = {"total_steps": 4000, "workers.count": 1, "workers.envs": 4, "rollout.steps": 16}
ENDLESS = SMALL | {"total_steps": 10**9, "log.every_steps": 1000}
"""


class Notebook:
    def __init__(self, manager, client, folder):
        self.manager, self.client, self.folder = manager, client, folder

    def run(self, code, on_output=lambda message: None, may_fail=False):
        """Return the cell's outputs, as a list of contents for each type of message."""
        outputs = {}

        def receive(message):
            outputs.setdefault(message["msg_type"], []).append(message["content"])
            on_output(message)

        reply = self.client.execute_interactive(code, output_hook=receive, timeout=300, stop_on_error=False)["content"]
        assert may_fail or reply["status"] == "ok", "\n".join(reply["traceback"])
        return outputs

    def value(self, code):
        return self.run(code)["execute_result"][0]["data"]["text/plain"]


@pytest.fixture(scope="module")
def notebook(tmp_path_factory):
    jupyter = pytest.importorskip("jupyter_client", reason="needs ipykernel")
    folder = tmp_path_factory.mktemp("notebook")
    own = {
        "IPYTHONDIR": str(folder),
        "PYTHONPATH": os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", str(ROOT))]),
    }
    manager = jupyter.KernelManager(ip="127.0.0.1", connection_file=str(folder / "kernel.json"))
    manager.kernel_spec_manager.kernel_dirs = []  # only this interpreter's own kernel is left
    manager.start_kernel(cwd=folder, env=os.environ | own)
    (client := manager.client()).start_channels()
    try:
        client.wait_for_ready(120)
        (opened := Notebook(manager, client, folder)).run(FIRST_CELL)
        yield opened
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_an_env_of_the_notebook_is_trained_shown_evaluated_and_resumed(notebook):
    outputs = notebook.run("result = a3c.train(SMALL, Pick); result")
    assert [each["text"] for each in outputs["stream"] if each["name"] == "stderr" and "steps" in each["text"]] == []
    card = outputs["execute_result"][0]["data"]["text/html"]
    assert all(text in card for text in ("Finished after 4,032 env steps", "Better than a random policy", "<img"))
    assert notebook.value("result.policy([1]), a3c.evaluate(result.run_dir)['mean_reward']") == "(1, 1.0)"
    assert notebook.value("int(a3c.resume(result.run_dir, {'total_steps': 6400}).history.index[-1])") == "6400"


def test_an_instance_reaches_workers_and_a_sweep(notebook):
    search = "{'method': 'grid', 'parameters': {'optim.lr': {'values': [0.01]}}}"
    notebook.run(f"best = a3c.sweep({search}, SMALL, gym.wrappers.TransformReward(Pick(), lambda r: 3 * r)).best")
    assert notebook.value("a3c.evaluate(best.run_dir)['mean_reward']") == "3.0"


def test_progress_is_one_bar_and_an_interrupt_keeps_the_run(notebook):
    bars = []

    def interrupt_in_time(message):
        if "steps/s" in (bar := message["content"].get("data", {}).get("text/html", "")) and "reward -" not in bar:
            bars.append(bar)
            if len(bars) == 1:
                notebook.manager.interrupt_kernel()

    outputs = notebook.run("result = a3c.train(ENDLESS, Pick)", interrupt_in_time)
    shown, updates = outputs["display_data"], outputs["update_display_data"]
    assert (len(shown), len({each["transient"]["display_id"] for each in shown + updates})) == (1, 1)
    assert "<progress" in bars[0]
    assert "Stopped after" in outputs["stream"][-1]["text"]
    notebook.run("steps = result.summary['env_steps']; more = a3c.resume(result.run_dir, {'total_steps': steps + 64})")
    assert notebook.value("steps > 0, more.summary['env_steps'] - steps, more.status") == "(True, 64, 'finished')"


def test_a_second_interrupt_keeps_the_kernel_and_the_run(notebook):
    cell = """
class Dawdles(a3c.Callback):
    def on_end(self, run):
        print("dawdling", flush=True)
        time.sleep(200)

a3c.train(ENDLESS | {"run_dir": "twice", "workers.count": 0}, Pick, callbacks=[Dawdles()])
"""
    cues = ["steps/s", "dawdling"]

    def interrupt_at_each_cue(message):
        if cues and message["msg_type"] != "execute_input" and cues[0] in str(message["content"]):
            cues.pop(0)
            notebook.manager.interrupt_kernel()

    assert notebook.run(cell, interrupt_at_each_cue, may_fail=True)["error"][0]["ename"] == "KeyboardInterrupt"
    summary = RunFolder(notebook.folder / "twice").read_summary()
    assert summary["status"] == "stopped"
    resumed = notebook.value(f"a3c.resume('twice', {{'total_steps': {summary['env_steps'] + 64}}}).summary['updates']")
    assert int(resumed) == summary["updates"] + 1


def test_the_tutorial_runs_and_its_agent_beats_the_rule(notebook):
    for cell in json.loads((ROOT / "docs/tutorial-notebook.ipynb").read_bytes())["cells"]:
        if cell["cell_type"] == "code":
            assert cell["execution_count"], "the notebook is to be stored with its outputs"
            notebook.run("".join(cell["source"]))
    assert notebook.value("max(scores, key=lambda name: scores[name]['mean_reward'])") == "'agent'"
