"""Muon for a convolutional network."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from ..hardware import reduced_dtype

_NEWTON_SCHULZ, _ITERATIONS, _EPSILON = (3.4445, -4.775, 2.0315), 5, 1e-7  # as in torch.optim.Muon
_ADAM_RMS = 0.2  # of AdamW's updates, which Muon's are scaled to
_ROWS = 256  # on a GPU, short sides in one such span share a stack: zeros cost it less than launches


class MuonAdam(torch.optim.Optimizer):
    """Muon on channels-last convolution weights, read as matrices, and AdamW on the rest.

    Both follow the ``lr`` of this optimiser's groups, so that one schedule serves. The step is that of
    :class:`torch.optim.Muon`, which launches some twenty kernels for each matrix; this launches as many for them all.
    """

    #: Where this holds 1, a step changes nothing, as in torch's fused optimisers. The host need not wait to know.
    found_inf: Tensor | None = None

    def __init__(
        self,
        matrices: Sequence[Tensor],
        others: Iterable[Tensor],
        lr: float,
        momentum: float,
        decay: tuple[float, float],
    ) -> None:
        super().__init__([{"params": list(matrices)}, {"params": list(others)}], {"lr": lr})
        self._momentum, self._decay = momentum, decay[0]
        self._views = [weight.detach().permute(0, 2, 3, 1).view(-1) for weight in matrices]
        self._momenta = [torch.zeros_like(view) for view in self._views]
        self._adam: Any = torch.optim.AdamW(
            self.param_groups[1]["params"], lr, (0.9, 0.99), weight_decay=decay[1], fused=True
        )
        self._stacks: dict[tuple[int, ...], _Stacks] = {}

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        self._adam.param_groups[0]["lr"], self._adam.found_inf = self.param_groups[1]["lr"], self.found_inf
        self._adam.step()
        matrices, lr = self.param_groups[0]["params"], self.param_groups[0]["lr"]
        if not (live := tuple(n for n, weight in enumerate(matrices) if weight.grad is not None)):
            return
        if live not in self._stacks:
            self._stacks[live] = _Stacks([matrices[n] for n in live])
        kept = [self._views[n] for n in live], [self._momenta[n] for n in live]
        weights, momenta = before = torch.cat(kept[0]), torch.cat(kept[1])
        gradient = torch.cat([matrices[n].grad.permute(0, 2, 3, 1).reshape(-1) for n in live])
        momenta = momenta.lerp(gradient, 1 - self._momentum)
        update = self._stacks[live].orthogonalised(gradient.lerp_(momenta, self._momentum))
        weights = (weights * (1 - lr * self._decay)).sub_(update, alpha=lr)
        for parts, old, new in zip(kept, before, (weights, momenta), strict=True):
            chosen = new if self.found_inf is None else torch.where(self.found_inf > 0, old, new)
            torch._foreach_copy_(parts, chosen.split([part.numel() for part in parts]))

    def state_dict(self) -> dict[str, Any]:
        muon = {"state": {n: {"momentum_buffer": momentum} for n, momentum in enumerate(self._momenta)}}
        return {"parts": [muon, self._adam.state_dict()]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        muon, adam = state_dict["parts"]
        for n, state in muon["state"].items():
            self._momenta[n].copy_(state["momentum_buffer"].flatten())
        self._adam.load_state_dict(adam)


def _stack_for(shape: tuple[int, int], device: torch.device) -> tuple[int, ...]:
    return tuple(sorted(shape)) if device.type == "cpu" else (-(-min(shape) // _ROWS),)


class _Stacks:
    """Lays matrices out in a few stacks, each matrix on its long side and padded with zeros, which change nothing."""

    def __init__(self, weights: Sequence[Tensor]) -> None:
        device = weights[0].device
        # A processor without bfloat16 instructions multiplies it far slower than float32.
        self.dtype = torch.bfloat16 if reduced_dtype("auto", device) else torch.float32
        shapes = [(len(weight), weight[0].numel()) for weight in weights]
        groups: dict[tuple[int, ...], list[int]] = defaultdict(list)
        for n, sides in enumerate(shapes):
            groups[_stack_for(sides, device)].append(n)
        self.shapes: list[torch.Size] = []
        places, self.size = dict[int, Tensor](), 0
        for members in groups.values():
            shape = torch.Size([len(members), *(max(side(shapes[n]) for n in members) for side in (min, max))])
            cells = torch.arange(self.size, self.size + shape.numel(), device=device).view(shape)
            for n, cell in zip(members, cells, strict=True):
                rows, columns = shapes[n]
                places[n] = (cell.T if rows > columns else cell)[:rows, :columns].flatten()
            self.shapes.append(shape)
            self.size += shape.numel()
        self.places = torch.cat([places[n] for n in range(len(shapes))])
        self.scales = torch.cat([weights[0].new_full((r * c,), _ADAM_RMS * max(r, c) ** 0.5) for r, c in shapes])

    def orthogonalised(self, values: Tensor) -> Tensor:
        """The matrices, end to end as in ``values``, with their singular values made nearly equal."""
        laid = values.new_zeros(self.size, dtype=self.dtype).index_copy_(0, self.places, values.to(self.dtype))
        a, b, c = _NEWTON_SCHULZ
        for part, shape in zip(laid.split([shape.numel() for shape in self.shapes]), self.shapes, strict=True):
            x = part.view(shape)
            x = x / x.norm(dim=(1, 2), keepdim=True).clamp_min(_EPSILON)
            for _ in range(_ITERATIONS):
                gram = x @ x.mT
                x = x.baddbmm(gram.baddbmm(gram, gram, beta=b, alpha=c), x, beta=a)
            part.copy_(x.flatten())
        return self.scales * laid.index_select(0, self.places)
