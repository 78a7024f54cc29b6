"""Gymnasium environments and price reading. Importing this registers `Trading-v0`."""

import gymnasium

gymnasium.register(
    "Trading-v0",
    entry_point="a3c_envs.trading.registered:make_env",
    vector_entry_point="a3c_envs.trading.registered:make_vector_env",
)
