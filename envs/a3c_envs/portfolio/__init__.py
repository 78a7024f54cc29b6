"""One account over many tickers. Make it with `gymnasium.make` on `a3c_envs:Portfolio-v0`."""
