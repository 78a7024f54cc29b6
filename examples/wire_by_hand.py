"""A main of your own, from the parts that `a3c.train()` uses."""

import gymnasium as gym

import a3c


def main() -> None:
    config = a3c.load_config("a3c_cartpole")
    env = gym.make("CartPole-v1")
    model = a3c.ActorCritic(env.observation_space, env.action_space, config.model).share_memory()
    optimizer = a3c.SharedAdam(model.parameters(), lr=config.optim.lr).share_memory()

    worker = a3c.Worker(model, "CartPole-v1", envs=64, steps=16)
    pool = a3c.WorkerPool(worker, count=2, seed=0)
    tracker = a3c.RewardTracker(stop_reward=150)
    learner = a3c.Learner(a3c.A3C(model, optimizer, config), pool, tracker, total_steps=2_000_000)
    learner.run()

    outcome = "Solved" if tracker.solved else "Not solved"
    print(f"{outcome}: mean reward {tracker.mean_reward:.0f} after {learner.counters.env_steps:,} steps")


if __name__ == "__main__":
    main()
