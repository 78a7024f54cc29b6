"""What a run does when training has ended: it makes sure that it has a score, and builds its summary.

The task then adds its own results to that summary.
"""

import logging
import math
import time
from contextlib import closing
from typing import Any

from a3c.errors import TIME_LIMIT_ADVICE
from a3c.policy import policy_of
from a3c.runtime.learner import Learner
from a3c.tracking.rewards import WINDOW, success_in
from a3c.training.monitor import Monitor
from a3c.training.playing import Episode, info_values, mean_figures, play_many
from a3c.training.task import Task

logger = logging.getLogger("a3c")
_EPISODES_TO_RANK = 8
_SECONDS_TO_REFRESH = 3.0  # a run that was told to stop must not take long over it


def warn_of_endless_episodes(learner: Learner, task: Task) -> None:
    if not learner.spent_limit:
        return
    if not learner.counters.updates:
        advice = "raise total_minutes, or lower rollout.steps or workers.envs"
        logger.warning("warning: nothing was learned, because the time was up before the first batch: %s", advice)
    elif reason := learner.algorithm.why_untrained():
        logger.warning("warning: nothing was learned, because %s", reason)
    elif not learner.tracker.episodes and task.episode_source:
        fault = f"no episode ended in {learner.counters.env_steps:,} steps, so the run has no score"
        advice = f"Raise {learner.budget.key}, or lower workers.envs so that each env gets more steps"
        logger.warning("warning: %s. %s. %s", fault, advice, TIME_LIMIT_ADVICE)


def log_closing_episodes(monitor: Monitor, steps_at_start: int, episodes_at_start: int) -> None:
    """If no episode has ended since the run started or resumed, play some and log their means, where that helps."""
    learner, tracker = monitor.learner, monitor.learner.tracker
    if tracker.episodes > episodes_at_start:
        return
    episodes = []
    if not tracker.episodes and monitor.config.wandb.ensure_reward and learner.done:  # so that a sweep can rank it
        episodes = _play(monitor, min(_EPISODES_TO_RANK, monitor.config.workers.envs), math.inf)
    elif learner.counters.env_steps > steps_at_start > 0:  # the tracker's mean is still from before the resume
        if episodes := _play(monitor, WINDOW, _SECONDS_TO_REFRESH):
            tracker.replace_recent([episode.reward for episode in episodes], info_values(episodes))
        elif tracker.mean_reward is not None:
            logger.warning("too few episodes have ended since this run was resumed, so its mean reward is from before")
    if episodes:
        metrics = {f"episode/{name}": value for name, value in mean_figures(episodes).items()}
        monitor.log(metrics | {"episode/reward_100": metrics["episode/reward"]})


def _play(monitor: Monitor, count: int, seconds: float) -> list[Episode]:
    """Play episodes as in training: with sampled actions, on envs that have had the callbacks' calls."""
    config, deadline = monitor.config, time.monotonic() + seconds
    policy = policy_of(config, monitor.learner.algorithm.policy, greedy=False, seed=config.seed)
    seed = config.seed % 2**30
    with closing(monitor.task.source.open(min(count, config.workers.envs))) as envs:
        envs.reset(seed)
        for call in monitor.learner.transport.env_calls:
            envs.call(call)
        return play_many(policy, envs, count, seed, lambda: time.monotonic() < deadline)


def ending_of(learner: Learner) -> dict[str, str]:
    """Return the `status` of a run that did not fail, with the limit or the callback that ended it."""
    if learner.tracker.solved:
        return {"status": "solved"}
    if learner.spent_limit:
        return {"status": "finished", "finished_by": learner.spent_limit}
    return {"status": "stopped"} | ({"stopped_by": "callback"} if learner.is_cut_short else {})


def summary_of(monitor: Monitor, ending: dict[str, str]) -> dict[str, Any]:
    counters, tracker = monitor.learner.counters, monitor.learner.tracker
    return {
        **ending,
        "env_steps": counters.env_steps,
        "updates": counters.updates,
        "train_seconds": counters.train_seconds,
        "steps_per_second": counters.env_steps / counters.train_seconds if counters.train_seconds else 0.0,
        "mean_reward": tracker.mean_reward,
        **success_in(tracker.info_means()),
        "episodes": tracker.episodes,
        "episode": tracker.info_means(),
        "worker_restarts": monitor.worker_restarts,
        **monitor.best.file.summary,
        "fingerprint": monitor.task.inputs.fingerprint(),
        "compiled": monitor.learner.algorithm.choice._asdict(),
        "time_spent": counters.time_spent.summary(),
    }
