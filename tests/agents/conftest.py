import pytest

GAMES = "tests.agents.games"


@pytest.fixture
def settings(tmp_path):
    """Makes the settings of a small, quiet run on one of `games.py`, which is validated once, at its end."""
    made = []

    def make(game, steps=512, /, **overrides):
        made.append(tmp_path / f"game{len(made)}")
        own = {"env.id": f"{GAMES}:{game}", "run_dir": made[-1], "log.console": False, "total_steps": steps}
        small = {"workers.count": 0, "workers.envs": 16, "rollout.steps": 16, "ppo.epochs": 4, "ppo.minibatches": 4}
        quick = {"eval.every_steps": steps, "eval.greedy": True, "optim.lr": 5e-3, "model.hidden": [32]}
        if overrides.get("algo", "ppo") != "ppo":
            del small["ppo.epochs"], small["ppo.minibatches"]
        return own | small | quick | {key.replace("__", "."): value for key, value in overrides.items()}

    return make
