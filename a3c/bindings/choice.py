"""The one decision between the kernels and the reference."""

from pkgutil import resolve_name
from typing import NamedTuple, TypeVar

from torch.optim import Optimizer

from a3c.bindings.layout import Unsupported
from a3c.bindings.policies import describe_policy, has_replaced_methods
from a3c.config.schema import Compiled
from a3c.errors import InputError
from a3c.kernels.loading import load_kernels
from a3c.models.network import PolicyNetwork
from a3c.models.optimizers import SWITCHES, SharedAdam, SharedRMSprop
from a3c.support.memory import as_one_block

Form = TypeVar("Form")


class Choice(NamedTuple):
    """Says whether acting and learning run compiled."""

    acting: bool
    learning: bool
    reason: str | None = None
    """Why a part does not, or None if both do."""

    def form_of(self, reference: type[Form], compiled: str) -> type[Form]:
        """Return the class to learn with: `reference`, or else its subclass that `compiled` names as `module:Class`.

        The subclass goes by name because importing it imports numba.
        """
        return resolve_name(compiled) if self.learning else reference


def choose(
    setting: Compiled, policy: PolicyNetwork, algorithm: object = None, optimizer: Optimizer | None = None
) -> Choice:
    """Decide what runs compiled, given the `compiled` key. Raises `InputError` if it is true and cannot be obeyed.

    Types must match exactly, since a kernel would ignore whatever a subclass changes. Without `algorithm`, only acting
    is decided. `optimizer` is checked too if it is given, as it must be where the user may have built it.
    """
    try:
        if setting is False:
            raise Unsupported("compiled is false")
        describe_policy(policy)
        if problem := load_kernels():
            raise Unsupported(problem)
    except Unsupported as unsupported:
        choice = Choice(False, False, str(unsupported))
    else:
        reason = None if algorithm is None else _why_not_learning(policy, algorithm, optimizer)
        choice = Choice(True, algorithm is not None and reason is None, reason)
    if choice.learning:  # this keeps the loading out of the first update
        resolve_name(vars(type(algorithm))["compiled_backend"])
        load_kernels()
    if setting is True and choice.reason:
        raise InputError(f"compiled is true, but {choice.reason}; set it to auto")
    return choice


def _why_not_learning(policy: PolicyNetwork, algorithm: object, optimizer: Optimizer | None) -> str | None:
    parameters = list(policy.parameters())
    if not vars(type(algorithm)).get("compiled_backend"):
        return f"{type(algorithm).__name__} has no kernel"
    if has_replaced_methods(algorithm):
        return "the algorithm has hooks"
    if policy.device.type != "cpu":
        return f"the learner is on {policy.device.type}"
    if any(not parameter.requires_grad or parameter._backward_hooks for parameter in parameters):
        return "some parameters are frozen or have hooks"
    if as_one_block(policy.weights()) is None:
        return "the model's tensors were shared one by one"
    if optimizer is None:
        return None
    if not isinstance(optimizer, SharedAdam | SharedRMSprop) or type(optimizer) not in (SharedAdam, SharedRMSprop):
        return f"{type(optimizer).__name__} has no kernel"
    if optimizer._optimizer_step_pre_hooks or optimizer._optimizer_step_post_hooks or has_replaced_methods(optimizer):
        return "the optimiser has hooks"
    if switches := [name for name in SWITCHES if optimizer.param_groups[0].get(name)]:
        return f"the optimiser has {switches[0]}"
    stepped, own = optimizer.param_groups[0]["params"], list(map(id, parameters))
    holds_a_copy = not set(own) & set(map(id, stepped))  # a Hogwild worker's optimiser does
    is_whole = len(optimizer.param_groups) == 1 and (holds_a_copy or own == list(map(id, stepped)))
    if not is_whole or (blocks := optimizer.blocks()) is None:
        return "the optimiser does not hold the model's parameters as one group, in their order"
    if not holds_a_copy and len(blocks["step"].unique()) > 1:  # in Hogwild they differ only by races
        return "some parameters have had fewer steps than others"
    return None
