"""Memory for the CPU engine's features. Fresh pages can cost a tenth of a call, so a few buffers are used again."""

import weakref
from collections import deque
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

_LARGEST_KEPT = 2**26 + 64  # bytes: the finest features of 512x512 pixels
_spare: deque[np.ndarray] = deque(maxlen=4)


def channels_last(batch: int, channels: int, height: int, width: int, dtype: torch.dtype) -> Tensor:
    """An empty tensor. NumPy asks Linux for huge pages, which torch does not."""
    size = batch * channels * height * width * dtype.itemsize
    block = _block(size + 64)
    loan = block[-block.ctypes.data % 64 :][:size]
    if len(block) <= _LARGEST_KEPT:
        weakref.finalize(loan, _spare.append, block)
    return torch.from_numpy(loan).view(dtype).view(batch, height, width, channels).permute(0, 3, 1, 2)


def _block(size: int) -> np.ndarray:
    with suppress(IndexError):  # another thread took the last one
        for _ in range(len(_spare)):
            if size <= len(block := _spare.popleft()) <= 4 * size:
                return block
            _spare.append(block)
    return np.empty(size, np.uint8)
