"""Muon for a convolutional network."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ..hardware import reduced_dtype


class MuonAdam(torch.optim.Optimizer):
    """:class:`torch.optim.Muon` on channels-last convolution weights, read as matrices, and AdamW on the rest.

    Both follow the ``lr`` of this optimiser's groups, so that one schedule serves.
    """

    def __init__(
        self,
        matrices: Sequence[Tensor],
        others: Iterable[Tensor],
        lr: float,
        momentum: float,
        decay: tuple[float, float],
    ) -> None:
        super().__init__([{"params": list(matrices)}, {"params": list(others)}], {"lr": lr})
        self._views = [weight.detach().permute(0, 2, 3, 1).view(len(weight), -1) for weight in matrices]
        self._parts = (
            torch.optim.Muon(self._views, lr, decay[0], momentum, adjust_lr_fn="match_rms_adamw"),
            torch.optim.AdamW(self.param_groups[1]["params"], lr, (0.9, 0.99), weight_decay=decay[1], fused=True),
        )

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for view, weight in zip(self._views, self.param_groups[0]["params"], strict=True):
            view.grad = None if weight.grad is None else weight.grad.permute(0, 2, 3, 1).reshape(view.shape)
        for part, group in zip(self._parts, self.param_groups, strict=True):
            part.param_groups[0]["lr"] = group["lr"]
            with _Float32OnCpu():
                part.step()

    def state_dict(self) -> dict[str, Any]:
        return {"parts": [part.state_dict() for part in self._parts]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for part, state in zip(self._parts, state_dict["parts"], strict=True):
            part.load_state_dict(state)


class _Float32OnCpu(TorchFunctionMode):
    """Muon orthogonalises in bfloat16, which a CPU without those instructions multiplies far slower than float32."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.bfloat16 and args[0].is_cpu and not reduced_dtype("auto", args[0].device):
            return args[0].clone()
        return func(*args, **(kwargs or {}))
