import json
import urllib.error
import urllib.request

from tests.processes import wait_until

PEBBLE = {
    "algo": "pebble",
    "total_steps": 1200,
    "workers": {"count": 0, "envs": 4},
    "rollout.steps": 5,
    "model": {"hidden": [32], "activation": "relu"},
    "optim.lr": 0.01,
    "loss.gamma": 0.5,
    "sac": {"batch": 64, "random_steps": 300, "updates_per_step": 0.3},
    "pebble": {"unsupervised_steps": 100, "budget": 150, "queries": 75, "every_steps": 200, "segment": 3},
    "reward_model": {"hidden": [32], "lr": 0.01, "batch": 25},
    "log": {"console": False, "every_steps": 100},
}
HUMAN = PEBBLE | {
    "total_steps": 200,
    "workers.envs": 2,
    "sac.random_steps": 60,
    "pebble": {"teacher": "human", "unsupervised_steps": 0, "reset_updates": 2, "segment": 3},
    "pebble.budget": 5,
    "pebble.queries": 4,
    "pebble.every_steps": 60,
    "reward_model.epochs": 2,
    "teacher.frame_size": 16,
}
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def request(url, body=None, **headers):
    """The status and the content."""
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    try:
        with _DIRECT.open(
            urllib.request.Request(url, data, {"Content-Type": "application/json"} | headers), timeout=30
        ) as reply:
            return reply.status, reply.read()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read()


def state(url):
    return json.loads(request(f"{url}state")[1])


def answer(url, choice):
    query = wait_until(lambda: state(url)["query"])
    assert request(f"{url}label", {"query": query, "choice": choice})[0] == 200


def saved_answers(run_dir):
    (path,) = (run_dir / "labels").iterdir()
    return [json.loads(line) for line in path.read_text().splitlines()[1:]]
