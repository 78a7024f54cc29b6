"""A budget of queries that the run has no room to spend."""

import pytest

import a3c
from a3c.tracking.run_folder import RunFolder
from tests.offpolicy.helpers import Follow
from tests.preferences.helpers import PEBBLE

ROUNDS = {"total_steps": 800, "pebble.queries": 8, "reward_model.epochs": 1, "sac.updates_per_step": 0.01}


@pytest.mark.parametrize(
    ("schedule", "budget", "asked"), [("constant", 24, 24), ("constant", 25, 24), ("decay", 24, 8 + 2 + 1)]
)
def test_a_budget_that_the_rounds_cannot_spend_is_reported(tmp_path, caplog, schedule, budget, asked):
    own = {"run_dir": tmp_path, "pebble.schedule": schedule, "pebble.budget": budget}
    a3c.train(PEBBLE | ROUNDS | own, Follow)  # the rounds are at 400, 600 and 800 steps
    assert RunFolder(tmp_path).read_history()[-1]["preferences/queries"] == asked
    assert (f"only {asked} of pebble.budget's {budget} queries" in caplog.text) == (asked < budget)


def test_a_timed_run_reports_the_queries_that_it_left(tmp_path, caplog):
    own = {"run_dir": tmp_path, "total_steps": 10**9, "total_minutes": 0.005, "pebble.budget": 10**6}
    a3c.train(PEBBLE | ROUNDS | own, Follow)
    assert "the time was up after" in caplog.text
