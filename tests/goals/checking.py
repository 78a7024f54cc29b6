"""An algorithm that checks every batch that it gets from `Scattered`, in whichever process it runs."""

import gymnasium as gym

import a3c

SETTINGS = {
    "algo": "tests.goals.checking:Checking",
    "env.id": "tests.goals.envs:Scattered",
    "algo_settings": {"random_steps": 200, "updates_per_step": 0.05, "n_steps": 2, "buffer_size": 700},
    "workers.envs": 3,
    "rollout.steps": 5,
    "loss.gamma": 0.5,
    "eval.time_share": 0,
}


class Checking(a3c.OffPolicy):
    action_space = gym.spaces.Discrete

    def learn(self, batch):
        (place, goal), (later, next_goal) = batch.states.T, batch.next_states.T
        is_relabelled, steps = goal % 10 != 9, later - place
        assert (goal == next_goal).all()
        assert (goal // 10 == place // 10).all(), "a goal is from another episode"
        assert ((steps == 1) | (steps == 2)).all()
        assert (later <= goal).all()
        assert (batch.discounts == 0.5**steps).all()
        assert (batch.rewards == -(steps - 1) - 0.5 ** (steps - 1) * (later != goal)).all()
        return {"train/relabelled": is_relabelled.float().mean()}
