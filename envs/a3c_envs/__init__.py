"""Gymnasium environments and price reading. Importing this registers `Trading-v0` and `Portfolio-v0`."""

import gymnasium

gymnasium.register(
    "Trading-v0",
    entry_point="a3c_envs.registered:make_env",
    vector_entry_point="a3c_envs.registered:make_vector_env",
)
gymnasium.register("Portfolio-v0", entry_point="a3c_envs.registered:make_portfolio_env")
