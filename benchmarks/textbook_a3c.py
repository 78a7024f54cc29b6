"""A3C with an LSTM as tutorials write it: two processes, each with one env and a graph for every step.

python -m benchmarks.textbook_a3c --steps N
"""

import argparse
import json
import multiprocessing
import time

import gymnasium as gym
import torch
from torch import Tensor, nn

import a3c

WORKERS, ROLLOUT_STEPS, SIZE, GAMMA = 2, 20, 64, 0.99


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.hidden, self.cell = nn.Linear(4, SIZE), nn.LSTMCell(SIZE, SIZE)
        self.policy, self.value = nn.Linear(SIZE, 2), nn.Linear(SIZE, 1)

    def forward(self, observation: Tensor, state: tuple[Tensor, Tensor] | None) -> tuple[Tensor, Tensor, object]:
        output, cell = self.cell(self.hidden(observation).tanh(), state)
        return self.policy(output), self.value(output)[0], (output, cell)


def work(shared: Network, optimizer: torch.optim.Optimizer, steps: int, seed: int) -> None:
    torch.manual_seed(seed)
    env, local, state = gym.make("CartPole-v1"), Network(), None
    observation, _ = env.reset(seed=seed)
    for _ in range(steps // ROLLOUT_STEPS):
        local.load_state_dict(shared.state_dict())
        history = []
        for _ in range(ROLLOUT_STEPS):
            logits, value, state = local(torch.from_numpy(observation), state)
            choice = torch.distributions.Categorical(logits=logits)
            action = choice.sample()
            observation, reward, terminated, truncated, _ = env.step(action.item())
            history.append((choice.log_prob(action), choice.entropy(), value, float(reward), terminated or truncated))
            if terminated or truncated:
                (observation, _), state = env.reset(), None
        target, loss = local(torch.from_numpy(observation), state)[1].detach(), torch.zeros(())
        for log_prob, entropy, value, reward, done in reversed(history):
            target = reward + GAMMA * target * (not done)
            loss = loss - log_prob * (target - value).detach() + 0.5 * (target - value) ** 2 - 0.01 * entropy
        local.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(local.parameters(), 0.5)
        for target_parameter, parameter in zip(shared.parameters(), local.parameters(), strict=True):
            target_parameter.grad = parameter.grad
        optimizer.step()
        state = state and (state[0].detach(), state[1].detach())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, required=True)
    steps = parser.parse_args().steps
    torch.set_num_threads(1)
    shared = Network().share_memory()
    optimizer = a3c.SharedAdam(shared.parameters()).share_memory()
    context = multiprocessing.get_context("fork")
    workers = [
        context.Process(target=work, args=(shared, optimizer, steps // WORKERS, seed)) for seed in range(WORKERS)
    ]
    began = time.perf_counter()
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
        assert worker.exitcode == 0
    print(json.dumps({"status": "finished", "env_steps": steps, "train_seconds": time.perf_counter() - began}))


if __name__ == "__main__":
    main()
