"""The trading environment. Make it with `gymnasium.make` or `gymnasium.make_vec` on `a3c_envs:Trading-v0`."""
