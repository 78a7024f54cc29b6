"""A reward for a run that was too short to end an episode, so that a sweep can still rank it."""

from contextlib import closing

from a3c.policy import policy_of
from a3c.training.evaluation import play
from a3c.training.monitor import Monitor

_EPISODES = 8


def log_closing_episodes(monitor: Monitor) -> None:
    learner, config = monitor.learner, monitor.config
    if not config.wandb.ensure_reward or not learner.done or learner.tracker.episodes:
        return
    # Sampled, like the training episodes that other trials are ranked by.
    policy = policy_of(config, learner.algorithm.policy, greedy=False, seed=config.seed)
    with closing(monitor.task.source.open(min(_EPISODES, config.workers.envs))) as envs:
        reward, length = play(policy, envs, config.seed % 2**30).mean(axis=1).tolist()
    metrics = {"episode/reward": reward, "episode/reward_100": reward, "episode/length": length}
    for sink in monitor.sinks:
        sink.log(learner.counters.env_steps, metrics)
