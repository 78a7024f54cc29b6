"""Hyperparameter sweeps from wandb's sweep files: under wandb's agents, or locally with no server."""
