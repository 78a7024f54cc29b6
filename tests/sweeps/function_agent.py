"""A user's script: many trials in one process. It notes which of its children outlive each trial."""

import json
import multiprocessing
import sys

import wandb
import yaml
from wandb.agents.pyagent import Agent

import a3c

if __name__ == "__main__":
    Agent.HEARTBEAT_SLEEP_SECONDS = 0.2
    fixed = {"total_steps": 1024, "workers.count": 1, "workers.envs": 4, "optim.lr": 0.5, "log.console": False}
    trial, leftovers = a3c.sweep_function("a3c_cartpole", fixed), []

    def watched_trial():
        try:
            trial()
        finally:
            leftovers.append(len(multiprocessing.active_children()))

    with open("sweep.yaml") as file:
        wandb.agent(wandb.sweep(yaml.safe_load(file)), function=watched_trial, count=int(sys.argv[1]))
    print(json.dumps(leftovers))
