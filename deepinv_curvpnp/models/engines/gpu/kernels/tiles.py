"""What the kernels with matrix products share."""

from functools import cache
from typing import NamedTuple

import torch
import triton
import triton.language as tl

from .....hardware import convolves_in_tf32

_LEAST_SIDE = 16  # of a product on the tensor cores


class Tile(NamedTuple):
    """A program's share of a product."""

    pixels: int
    terms: int  #: Of the inner sum, in each turn of the loop.
    warps: int
    stages: int  #: Turns whose operands are in shared memory at once.

    @property
    def options(self) -> dict[str, int]:
        """For the launch."""
        return {"num_warps": self.warps, "num_stages": self.stages}


def cover(count: int, size: int) -> int:
    """How many parts of ``size`` hold ``count``. ``triton.cdiv`` is slow to call from Python."""
    return -(-count // size)


def padded(size: int) -> int:
    """The least side of a tile that holds ``size`` values."""
    return max(_LEAST_SIDE, 1 << (size - 1).bit_length())


@cache
def processors(device: torch.device) -> int:
    """The GPU's multiprocessors. Triton's interpreter counts as one."""
    return torch.cuda.get_device_properties(device).multi_processor_count if device.type == "cuda" else 1


def precision(dtype: torch.dtype) -> str:
    """How to multiply: float32 follows torch's convolutions, and 16-bit types ignore the choice."""
    return "ieee" if dtype == torch.float32 and not convolves_in_tf32() else "tf32"


@triton.jit
def own_pixels(PIXELS: tl.constexpr) -> tl.tensor:
    """This program's run of the batch's pixels."""
    return tl.program_id(0).to(tl.int64) * PIXELS + tl.arange(0, PIXELS)


@triton.jit
def read(matrix: tl.tensor, rows: tl.tensor, columns: tl.tensor, height: int, width: int) -> tl.tensor:
    """A tile of a dense ``height`` by ``width`` matrix, with zeros beyond its edges."""
    inside = (rows[:, None] < height) & (columns[None, :] < width)
    return tl.load(matrix + rows[:, None] * width + columns[None, :], inside, 0.0)


@triton.jit
def write(matrix: tl.tensor, rows: tl.tensor, columns: tl.tensor, height: int, width: int, tile: tl.tensor) -> None:
    """The reverse of :func:`read`."""
    inside = (rows[:, None] < height) & (columns[None, :] < width)
    tl.store(matrix + rows[:, None] * width + columns[None, :], tile.to(matrix.dtype.element_ty), inside)
