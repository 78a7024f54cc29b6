"""Read envs that have `achieved_goal`, `desired_goal` and `compute_reward`, as those of Gymnasium-Robotics do."""
