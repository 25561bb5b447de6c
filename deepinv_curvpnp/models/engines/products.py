"""Matrix products on a CPU. ``torch.mm`` calls MKL, which on AMD processors runs at half the speed of oneDNN."""

import torch
from torch import Tensor


def linear(x: Tensor, weight: Tensor, relu: bool = False) -> Tensor:
    """``x @ weight.T``, without gradients."""
    if _on_onednn(x.dtype):
        return torch.ops.mkldnn._linear_pointwise(x, weight, None, "relu" if relu else "none", [], "")
    return (x @ weight.T).relu_() if relu else x @ weight.T


def packed(weight: Tensor, rows: int) -> Tensor:
    """The weight for :func:`linear` in the layout that it would otherwise make for each ``x`` of so many rows."""
    return torch.ops.mkldnn._reorder_linear_weight(weight, rows) if _on_onednn(weight.dtype) else weight


def _on_onednn(dtype: torch.dtype) -> bool:
    if not (torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled):
        return False
    return dtype == torch.float32 or (dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported())
