from contextlib import ExitStack

from a3c.tracking.budget import Budget
from a3c.tracking.console import ConsoleProgress


def test_a_slow_run_says_what_it_waits_for(monkeypatch, capsys):
    """Its envs open after 7 s, and take their first 16 steps 8 s later."""
    now = [0]
    monkeypatch.setattr("a3c.tracking.console.time.monotonic", lambda: now[0])
    progress = ConsoleProgress(Budget(steps=1000), 64, ExitStack())
    for now[0], steps, reward in [(1, 0, None), (5, 0, None), (13, 0, None), (15, 16, None), (16, 16, 1), (39, 64, 7)]:
        progress.show(steps, max(now[0] - 7, 0), reward)
    assert capsys.readouterr().err.splitlines() == [
        "starting the envs  0:00:05",
        "waiting for the envs' first steps  0:00:13",
        "16/1,000 steps  2.0 steps/s  first update in 0:00:24  0:08:12 left",
        "64/1,000 steps  2.0 steps/s  reward 7  0:07:48 left",
    ]


def test_what_was_spent_before_training_does_not_count_in_the_speed(capsys):
    ConsoleProgress(Budget(steps=1000), 264, ExitStack(), start=(200, 60.0)).show(400, 62.0, 7)
    assert capsys.readouterr().err == "400/1,000 steps  100 steps/s  reward 7  0:00:06 left\n"
