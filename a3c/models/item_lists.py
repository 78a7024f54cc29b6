"""The layers that read a list of items, and that pick one of them. All items share their weights."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from a3c.models.layers import mlp
from a3c.support.trees import Tree, part_at
from a3c.vector.actions import action_parts
from a3c.vector.list_spaces import ITEMS, LENGTH, ItemChoice, ItemList
from a3c.vector.spaces import Spaces, lists_in

_ABSENT_LOGIT = -1e9  # it is far above a masked logit, so that a mask holds even when the list is empty


def items_in_use(lists: Tree) -> tuple[Tensor, Tensor]:
    """Return the items [N, L, F] and which of them exist [N, L], without the padding that all N lists have."""
    items, lengths = lists[ITEMS], lists[LENGTH]
    if not torch.compiler.is_exporting() and len(lengths):  # a graph's shapes cannot depend on its inputs
        items = items[:, : max(int(lengths.max()), 1)]
    return items, torch.arange(items.shape[1], device=items.device) < lengths[:, None]


class ListEncoder(nn.Module):
    """Embeds each item, and returns the embeddings' mean and maximum, and the list's length on a log scale.

    So the order of the items does not matter. See "Deep Sets" (Zaheer et al. 2017).
    """

    def __init__(self, space: ItemList, widths: Sequence[int]) -> None:
        super().__init__()
        self.embedding = mlp(space.features, widths, "relu")

    def forward(self, lists: Tree) -> Tensor:
        items, exists = items_in_use(lists)
        embedded = self.embedding(items) * exists[..., None]  # after a relu, 0 changes neither a sum nor a maximum
        lengths = lists[LENGTH][:, None].float()
        return torch.cat([embedded.sum(1) / lengths.clamp(min=1), embedded.amax(1), (1 + lengths).log()], 1)


class Pointer(nn.Module):
    """Gives each item of a list a logit: the product of its embedding with a query from the policy's head.

    See "Pointer Networks" (Vinyals et al. 2015).
    """

    def __init__(self, choice: ItemChoice, space: ItemList, widths: Sequence[int]) -> None:
        super().__init__()
        self.list_keys, self.embedding = choice.list_keys, mlp(space.features, widths, "relu")

    def forward(self, queries: Tensor, observations: Tree) -> Tensor:
        items, exists = items_in_use(lists := part_at(observations, self.list_keys))
        logits = torch.where(exists, (self.embedding(items) * queries[:, None]).sum(2), _ABSENT_LOGIT)
        return functional.pad(logits, (0, lists[ITEMS].shape[1] - items.shape[1]), value=_ABSENT_LOGIT)


class Pointers(nn.Module):
    """Turns the outputs of a policy's head into the distribution's: each query becomes the logits of a list's items.

    `heads` says where the distribution has each part of the action.
    """

    def __init__(self, spaces: Spaces, heads: Sequence[slice], widths: Sequence[int]) -> None:
        super().__init__()
        self.sizes: list[int] = []
        """How many of the head's outputs each part of the action takes, in the order of those outputs."""
        self.pointers, lists = nn.ModuleDict(), lists_in(spaces.observation)
        for head, part in sorted(zip(heads, action_parts(spaces.action), strict=True), key=lambda pair: pair[0].start):
            if isinstance(part, ItemChoice):
                self.pointers[str(len(self.sizes))] = Pointer(part, lists[part.list_keys], widths)
            self.sizes.append(widths[-1] if isinstance(part, ItemChoice) else head.stop - head.start)

    def forward(self, outputs: Tensor, observations: Tree) -> Tensor:
        pieces = list(torch.split(outputs, self.sizes, 1))
        for place, pointer in self.pointers.items():
            pieces[int(place)] = pointer(pieces[int(place)], observations)
        return torch.cat(pieces, 1)
