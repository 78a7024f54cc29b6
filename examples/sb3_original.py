"""What `from_sb3.py` is a port of. It needs the `bench` extra."""

import gymnasium as gym
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback, EvalCallback, StopTrainingOnRewardThreshold
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn

from examples.goal_env import Goal


class Features(BaseFeaturesExtractor):
    def __init__(self, space: gym.spaces.Box) -> None:
        super().__init__(space, 32)
        self.layers = nn.Sequential(nn.Linear(space.shape[0], 32), nn.LayerNorm(32), nn.ReLU())

    def forward(self, observations: Tensor) -> object:
        return self.layers(observations)


class Curriculum(BaseCallback):
    level = 1

    def _on_step(self) -> bool:
        successes = self.model.ep_success_buffer
        if self.num_timesteps % 2000 == 0 and successes and sum(successes) / len(successes) > 0.7 and self.level < 10:
            self.level += 3
            self.training_env.env_method("set_level", self.level)
        self.logger.record("curriculum/level", self.level)
        return True


if __name__ == "__main__":
    envs, hard = make_vec_env(Goal, 16), make_vec_env(Goal, env_kwargs={"level": 10})
    policy = {"features_extractor_class": Features, "net_arch": {"pi": [32], "vf": [64, 64]}}
    model = PPO("MlpPolicy", envs, n_steps=8, target_kl=0.05, policy_kwargs=policy)
    stop = StopTrainingOnRewardThreshold(0.95)
    evaluation = EvalCallback(hard, stop, n_eval_episodes=20, eval_freq=10_000 // 16, best_model_save_path="runs/sb3")
    model.learn(200_000, [Curriculum(), evaluation])
    print("Success rate:", evaluate_policy(PPO.load("runs/sb3/best_model"), hard, 20)[0])
