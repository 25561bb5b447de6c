"""Overlapping windows, for work on images that do not fit in memory at once.

deepinv's tiling cannot keep tiles on a U-Net's sampling grid, nor cut a noise map along with the image.
"""

import math
from collections.abc import Sequence
from itertools import pairwise, product
from typing import NamedTuple

import torch
from torch import Tensor

Index = tuple[slice, ...]
ALL: Index = (slice(None),) * 4
LARGE = 1_400_000  #: Pixels from which a picture is read on a sample, and solved in windows.
Spans = tuple[slice, slice, slice]


class Window(NamedTuple):
    """Indices into batches: ``result[core] = process(image[outer])[inner]``."""

    outer: Index
    inner: Index
    core: Index

    @classmethod
    def of(cls, *axes: Spans) -> "Window":
        """The window with these outer, inner and core slices along each axis."""
        return cls(*((slice(None), slice(None), *spans) for spans in zip(*axes, strict=True)))


def windows(shape: Sequence[int], tile: int, halo: int | Sequence[int], align: int = 1, rim: int = 0) -> list[Window]:
    """Cover an image with near-equal cores of at most ``tile`` a side, each with ``halo`` pixels of context.

    :param halo: or one value for each of the last axes, which may be three.
    :param align: every core starts on a multiple of it.
    :param rim: the width of narrow cores along the borders, where an axis has room for them.
    """

    def spans(length: int, halo: int) -> list[Spans]:
        edge = rim if length > 4 * rim else 0
        step = align * math.ceil((length - 2 * edge) / math.ceil((length - 2 * edge) / tile) / align)
        found = []
        for start, stop in pairwise(sorted({0, *range(edge, length - edge, step), length - edge, length})):
            first = max(0, start - halo)
            found.append(
                (slice(first, min(stop + halo, length)), slice(start - first, stop - first), slice(start, stop))
            )
        return found

    halos = (halo, halo) if isinstance(halo, int) else halo
    return [Window.of(*axes) for axes in product(*map(spans, shape[-len(halos) :], halos))]


def sample_patches(x: Tensor, side: int = 128, across: int = 4) -> Tensor:
    """A mosaic of up to ``across`` by ``across`` patches, evenly spread over the images. Small images stay whole."""
    for axis in (-2, -1):
        if x.shape[axis] > side * across:
            starts = [(x.shape[axis] - side) * n // (across - 1) // 16 * 16 for n in range(across)]  # on JPEG's grid
            x = torch.cat([x.narrow(axis, start, side) for start in starts], axis)
    return x


def overview(x: Tensor, planes: int = 8) -> Tensor:
    """Enough to read the noise in: patches of a large picture, or of a volume's planes one below the other."""
    if x.ndim == 4:
        return sample_patches(x, side=256) if x.shape[2:].numel() > LARGE else x
    step = math.ceil(x.shape[2] / planes)
    return sample_patches(x[:, :, step // 2 :: step], across=2).flatten(2, 3)
