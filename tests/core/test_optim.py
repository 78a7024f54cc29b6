import copy
import multiprocessing
import sys

import pytest
import torch
from torch import nn

import a3c
from a3c.errors import NonFiniteError
from a3c.models.gradient_step import GradientStep
from tests.processes import run

PAIRS = [(a3c.SharedAdam, torch.optim.Adam), (a3c.SharedRMSprop, torch.optim.RMSprop)]


def take_steps(model, optimizer, count):
    inputs = torch.linspace(-1, 1, 32).view(1, 2, 4, 4).contiguous(memory_format=torch.channels_last)
    for _ in range(count):
        optimizer.zero_grad()
        model(inputs).square().sum().backward()
        optimizer.step()


def network():
    return nn.Sequential(nn.Conv2d(2, 3, 2), nn.Flatten(), nn.Linear(27, 2))


@pytest.mark.parametrize(("shared", "plain"), PAIRS)
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_steps_equal_torchs(shared, plain, layout):
    ours = network().to(memory_format=layout)
    theirs = copy.deepcopy(ours)
    take_steps(ours, shared(ours.parameters(), lr=0.01, weight_decay=0.1).share_memory(), 10)
    take_steps(theirs, plain(theirs.parameters(), lr=0.01, weight_decay=0.1), 10)
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


@pytest.mark.parametrize(("shared", "plain"), PAIRS)
def test_channels_last_moments_survive_being_shared_late_and_maximize_is_honoured(shared, plain):
    ours = network().to(memory_format=torch.channels_last)
    theirs = copy.deepcopy(ours)
    optimizer = shared([{"params": ours.parameters(), "maximize": True}], lr=0.01)
    take_steps(ours, optimizer, 3)
    take_steps(ours, optimizer.share_memory(), 3)
    take_steps(theirs, plain(theirs.parameters(), lr=0.01, maximize=True), 6)
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


@pytest.mark.parametrize(("shared", "plain"), PAIRS)
def test_a_parameter_with_gaps_is_stepped_in_its_own_places_only(shared, plain):
    def stepped(kind):
        whole = torch.arange(12.0).view(3, 4)
        part = nn.Parameter(whole[:, ::2])
        part.grad = torch.arange(-2.0, 4).view(3, 2)
        kind([part], lr=0.1).step()
        return whole

    torch.testing.assert_close(stepped(shared), stepped(plain))


def test_the_settings_of_a_loaded_state_are_honoured_or_refused():
    ours = network()
    theirs = copy.deepcopy(ours)
    optimizer, adamw = a3c.SharedAdam(ours.parameters()), torch.optim.AdamW(theirs.parameters(), 0.01, weight_decay=0.5)
    take_steps(theirs, adamw, 2)
    ours.load_state_dict(theirs.state_dict())
    optimizer.load_state_dict(adamw.state_dict())
    take_steps(ours, optimizer, 3)
    take_steps(theirs, adamw, 3)
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
    with pytest.raises(ValueError, match="amsgrad"):
        optimizer.load_state_dict(torch.optim.Adam(theirs.parameters(), amsgrad=True).state_dict())


@pytest.mark.parametrize("shared", [a3c.SharedAdam, a3c.SharedRMSprop])
@pytest.mark.posix
def test_restored_state_is_still_shared_and_counts_past_float32(shared):
    model = network().share_memory()
    optimizer = shared(model.parameters()).share_memory()
    saved = copy.deepcopy(optimizer.state_dict())
    for state in saved["state"].values():
        state["step"].fill_(2**24)
    optimizer.load_state_dict(saved)
    child = multiprocessing.get_context("fork").Process(target=take_steps, args=(model, optimizer, 3))
    child.start()
    child.join(60)
    for state in optimizer.state.values():
        assert state["step"] == 2**24 + 3
        assert all(tensor.is_shared() and tensor.any() for tensor in state.values())


def test_gradients_are_clipped_and_never_accumulate():
    weight = nn.Parameter(torch.zeros(2))
    descent = GradientStep([weight], torch.optim.SGD([weight], lr=1.0), max_norm=1.0)
    assert [descent.step(weight @ torch.tensor([3.0, 4.0])) for _ in range(2)] == [5, 5]
    assert weight.tolist() == pytest.approx([-1.2, -1.6], abs=1e-5)


@pytest.mark.parametrize(("loss", "source"), [(torch.log, "the loss is"), (torch.sqrt, "the gradient of")])
def test_a_non_finite_step_changes_nothing(loss, source):
    weight = nn.Parameter(torch.zeros(1))
    optimizer = a3c.SharedAdam([weight])
    with pytest.raises(NonFiniteError, match=source):
        GradientStep([weight], optimizer, 1.0).step(loss(weight).sum())
    assert not any(tensor.any() for tensor in (weight, *optimizer.state[weight].values()))


@pytest.mark.lengthy
def test_training_avoids_the_slow_dynamo_import(tmp_path):
    code = """import a3c, sys
a3c.train(a3c.load_config("a3c_cartpole", {"total_steps": 1, "workers.count": 0}))
print(sorted({"torch._dynamo", "wandb", "pandas"} & set(sys.modules)))"""
    assert run([sys.executable, "-c", code], tmp_path).stdout == "[]\n"
