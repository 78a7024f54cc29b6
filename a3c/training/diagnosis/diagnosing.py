"""Have a run examined when its training has ended, within a small share of the time that it trained for."""

import logging
import math
import time
from collections.abc import Callable
from typing import Any

from a3c.errors import TrainingError
from a3c.policy import Policy
from a3c.runtime.learner import Learner
from a3c.training.diagnosis.comparing import ENOUGH_EPISODES
from a3c.training.diagnosis.examiner import Allowance, Examiner, ExamRequest
from a3c.training.diagnosis.findings import RunFacts
from a3c.training.monitor import Monitor

logger = logging.getLogger("a3c")
_LEAST_SECONDS, _LONGEST_USUAL_SECONDS, _LONGEST_SECONDS = 1.0, 10.0, 120.0
_USUAL_SHARE, _LARGEST_SHARE, _LARGEST_SHARE_IF_TIMED = 0.01, 0.1, 0.02
_SHARE_OF_STEPS, _LEAST_STEPS = 0.25, 200
_SECONDS_AFTER_A_STOP, _SECONDS_UNANNOUNCED = 1.0, 3.0


def diagnose(monitor: Monitor, policy: Policy, is_stopped: Callable[[], bool]) -> dict[str, Any]:
    """Set the run beside a random policy, warn of each fault of its env, and return what `summary.json` gains."""
    learner, tracker, runner = monitor.learner, monitor.learner.tracker, monitor.runner
    if not (monitor.task.may_play and learner.counters.env_steps):
        return {}
    if not (learner.algorithm.may_see_rewards or any(tracker.recent_rewards)):
        return {}  # an env that is learned from preferences need have no reward, and then there is nothing to compare
    deadline = math.inf

    def should_continue() -> bool:
        nonlocal deadline
        if math.isinf(deadline) and is_stopped():
            deadline = time.monotonic() + _SECONDS_AFTER_A_STOP
        return time.monotonic() < deadline

    usual, most = _allowances(learner, is_stopped())
    if monitor.config.log.console and _expected_seconds(learner, most) > _SECONDS_UNANNOUNCED:
        logger.warning("Training is saved. Playing a random policy takes up to about %.0f s more.", most.seconds)
    may_lack_memory = not (policy.network.state_size or tracker.solved)
    facts = RunFacts(tracker.recent_rewards, may_lack_memory)
    request = ExamRequest(policy, facts, list(learner.transport.env_calls), usual, most)
    future = runner.submit(Examiner(monitor.task.source), request, should_continue)
    if not runner.wait_for(future, should_continue):
        return {}
    try:
        comparison, findings = future.result()
    except TrainingError as error:
        logger.warning("warning: the run is not compared with a random policy, because an env %s", error)
        return {}
    if not math.isfinite(comparison.random.mean):
        logger.warning("warning: the env gave a random policy a reward that is not finite")
        return {}
    for finding in findings:
        logger.warning("warning: %s", finding.text)
    return {"against_random": comparison.summary(), "diagnoses": {each.kind: each.text for each in findings}}


def _allowances(learner: Learner, is_stopped: bool) -> tuple[Allowance, Allowance]:
    """Return what random play usually may take, and what it may take to finish a few episodes."""
    steps, seconds = max(learner.counters.env_steps, _LEAST_STEPS), learner.counters.train_seconds
    largest = _LARGEST_SHARE_IF_TIMED if learner.budget.is_timed else _LARGEST_SHARE
    usual = min(max(_USUAL_SHARE * seconds, _LEAST_SECONDS), _LONGEST_USUAL_SECONDS)
    most = min(max(largest * seconds, usual), _LONGEST_SECONDS)
    if is_stopped:  # random play, the agent's play and the replays each get a part
        usual = most = _SECONDS_AFTER_A_STOP / 3
    return Allowance(max(int(_SHARE_OF_STEPS * steps), _LEAST_STEPS), usual), Allowance(steps, most)


def _expected_seconds(learner: Learner, most: Allowance) -> float:
    """Estimate from training how long the fewest episodes that give a verdict will take."""
    if not (episodes := learner.tracker.episodes):
        return 0.0
    return min(ENOUGH_EPISODES * learner.counters.time_spent.env / episodes, most.seconds)
