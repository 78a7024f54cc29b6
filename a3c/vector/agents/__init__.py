"""Run a PettingZoo env as an ordinary batch, in which each column follows one agent through one game."""
