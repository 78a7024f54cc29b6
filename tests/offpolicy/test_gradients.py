"""SAC against a textbook form built on plain modules, `torch.distributions` and `torch.optim`."""

import copy
import math

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch import nn
from torch.distributions import Normal, TanhTransform, TransformedDistribution
from torch.optim.adam import adam

from a3c import ReplayBatch
from a3c.models.squashed import squashed_log_prob
from a3c.models.stacked import StackedMLP
from a3c.vector import Spaces
from tests.episodic.helpers import build
from tests.offpolicy.helpers import SPACES

ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh, "elu": nn.ELU, "leaky_relu": nn.LeakyReLU}


def unstack(stacked):
    """Ordinary modules with the same weights."""
    members = []
    for member in range(len(stacked.layers[0][0])):
        layers = []
        for weight, bias in stacked.layers:
            linear = nn.Linear(*weight.shape[1:])
            linear.load_state_dict({"weight": weight[member].T, "bias": bias[member, 0]})
            layers += [linear, ACTIVATIONS[stacked.activation]()]
        members.append(nn.Sequential(*layers[:-1]))
    return nn.ModuleList(members)


def stack(members, read):
    """`read(parameter)` of each, in the layout of a `StackedMLP`."""
    groups = zip(*(member.parameters() for member in members), strict=True)
    return [torch.stack([read(each).T if each.dim() == 2 else read(each)[None] for each in group]) for group in groups]


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("sizes", [[4, 1], [4, 8, 6, 3]])
def test_a_stacked_mlp_equals_separate_ones(activation, sizes):
    stacked, inputs = StackedMLP(3, sizes, activation), torch.randn(7, 4)
    torch.testing.assert_close(stacked(inputs), torch.stack([member(inputs) for member in unstack(stacked)]))


def act(actor, states, noise):
    mean, unbounded = actor(states).chunk(2, 1)
    normal = Normal(mean, (-5 + 7 * (unbounded.tanh() + 1) / 2).exp())
    squash = TanhTransform(cache_size=1)
    actions = squash(mean + normal.scale * noise)
    return actions, TransformedDistribution(normal, squash).log_prob(actions).sum(1)


def q_values(critics, states, actions):
    return torch.stack([critic(torch.cat([states, actions], 1))[:, 0] for critic in critics])


@pytest.mark.parametrize("compiled", [True, False])
def test_updates_equal_a_textbook_sac(compiled):
    sac = build(
        {
            "algo": "sac",
            "compiled": compiled,
            "model": {"hidden": [8, 8], "activation": "relu"},
            # A large eps keeps Adam sensitive to the gradients' scale.
            "optim": {"lr": 0.01, "eps": 0.1, "max_grad_norm": None},
            "loss.gamma": 0.9,
            "sac": {"tau": 0.3, "actor_every": 2, "target_every": 3, "temperature": 0.5, "temperature_lr": 0.05},
        },
        Spaces(SPACES.observation, gym.spaces.Box(-1, 1, (3,))),
    )
    actors, critics, targets = unstack(sac.policy.body), unstack(sac.critics), unstack(sac.critics)
    log_alpha, rng = torch.tensor(math.log(0.5), requires_grad=True), copy.deepcopy(sac.rng)

    def stepper(parameters, lr):
        # The functional form, since constructing an optimiser imports for seconds.

        parameters = list(parameters)
        first, second = ([torch.zeros_like(each) for each in parameters] for _ in range(2))
        steps = [torch.tensor(0.0) for _ in parameters]
        settings = {"beta1": 0.9, "beta2": 0.999, "eps": 0.1, "weight_decay": 0, "amsgrad": False, "maximize": False}

        def step(loss):
            gradients = list(torch.autograd.grad(loss, parameters))
            with torch.no_grad():
                adam.__wrapped__(parameters, gradients, first, second, [], steps, lr=lr, **settings)

        return step

    step_actor, step_critics = stepper(actors.parameters(), 0.01), stepper(critics.parameters(), 0.01)
    step_alpha = stepper([log_alpha], 0.05)
    for update in range(7):
        states, next_states = torch.randn(2, 16, 2)
        taken, rewards, continues = torch.rand(16, 3), torch.randn(16), torch.rand(16).round()
        sac.replay.extend(torch.column_stack([states, taken, next_states, rewards, continues]).numpy())
        sac.learn_from(sac.replay.numbers()[None, -16:])

        noise, alpha = torch.from_numpy(rng.standard_normal((2, 16, 3), np.float32)), log_alpha.exp().item()
        with torch.no_grad():
            actions, log_probs = act(actors[0], next_states, noise[0])
            following = q_values(targets, next_states, actions).min(0).values - alpha * log_probs
            goal = rewards + 0.9 * continues * following
        step_critics(sum(nn.functional.mse_loss(each, goal) for each in q_values(critics, states, taken)))
        if update % 2 == 0:
            actions, log_probs = act(actors[0], states, noise[1])
            step_actor((alpha * log_probs - q_values(critics, states, actions).min(0).values).mean())
            step_alpha(-(log_alpha * (log_probs.detach() - 3)).mean())
        if update % 3 == 0:
            for target, critic in zip(targets.parameters(), critics.parameters(), strict=True):
                target.data = 0.7 * target.data + 0.3 * critic.data

    for ours, theirs in ((sac.policy.body, actors), (sac.critics, critics), (sac.target_critics, targets)):
        torch.testing.assert_close([each.data for each in ours.parameters()], stack(theirs, lambda each: each.data))
    torch.testing.assert_close(sac.log_temperature, log_alpha.detach())


def test_the_soft_target_by_hand():
    spaces = Spaces(gym.spaces.Box(-1, 1, (1,)), gym.spaces.Box(-1, 1, (1,)))
    sac = build({"algo": "sac", "model.hidden": [], "sac.temperature": 0.2}, spaces)
    for tensor in (*sac.policy.parameters(), sac.target_critics.weight0):
        tensor.data.zero_()
    sac.target_critics.bias0.copy_(torch.tensor([[[5.0]], [[3.0]]]))
    zeros = torch.zeros(2, 1)
    batch = ReplayBatch(zeros, zeros, zeros, torch.tensor([1.0, 2.0]), torch.tensor([0.5, 0.0]))
    log_prob = 1.5 - 0.5 * math.log(2 * math.pi)  # at the mean, where log std is -1.5 and tanh has slope 1
    assert sac.soft_targets(batch, zeros).tolist() == pytest.approx([1 + 0.5 * (3 - 0.2 * log_prob), 2])


def test_the_log_probability_stays_finite_where_tanh_saturates():
    zeros = torch.zeros(1, 1)
    expected = 100 - math.log(4) - 0.5 * math.log(2 * math.pi)
    assert squashed_log_prob(zeros - 50, zeros, zeros).item() == pytest.approx(expected)
