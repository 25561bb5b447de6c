"""Gaussian curvature of an image seen as a surface."""

from collections.abc import Iterator

import torch.nn.functional as F
from torch import Tensor


def gaussian_curvature(u: Tensor) -> Tensor:
    """The weakest times the strongest of eight normal curvatures, for each channel, with periodic borders.

    It jumps where two normal curvatures have the same size and opposite signs.

    >>> import torch
    >>> bool(gaussian_curvature(torch.ones(1, 3, 4, 4)).any())
    False
    """
    return interior_curvature(wrap(u))


def wrap(u: Tensor) -> Tensor:
    """``u`` with a periodic border of one pixel."""
    return F.pad(u.contiguous(), (1, 1, 1, 1), mode="circular")


def interior_curvature(u: Tensor) -> Tensor:
    """The curvature of all but the outermost pixels."""
    curvatures = _normal_curvatures(u)
    weakest = strongest = next(curvatures)
    least = most = weakest.detach().abs()
    for curvature in curvatures:
        size = curvature.detach().abs()
        # A weight of 0 or 1 chooses exactly, and on a CPU several times faster than `where`.
        weakest, least = weakest.lerp(curvature, (least - size).sign().relu()), least.minimum(size)
        strongest, most = strongest.lerp(curvature, (size - most).sign().relu()), most.maximum(size)
    return weakest * strongest


def _normal_curvatures(u: Tensor) -> Iterator[Tensor]:
    """The distance from each pixel to a plane through three neighbours, over the squared arc length."""
    height, width = u.shape[-2] - 2, u.shape[-1] - 2

    def at(row: int, column: int) -> Tensor:
        return u[..., 1 + row : 1 + row + height, 1 + column : 1 + column + width]

    centre = at(0, 0)
    north, south, west, east = at(-1, 0) - centre, at(1, 0) - centre, at(0, -1) - centre, at(0, 1) - centre
    for a, b, tips in ((west, east, (north, south)), (north, south, (east, west))):
        across, spread = a + b, (a - b).square() + 4
        for tip, sign in zip(tips, (-4, 4), strict=True):
            plane = ((2 * tip - across).square() + spread).sqrt()
            yield sign * across / (plane * (tip.square() + 4))
    corners = {(i, j): at(i, j) - centre for i in (-1, 1) for j in (-1, 1)}
    for i, j, edge, sign in (
        (-1, -1, north + west, -16),
        (1, 1, south + east, 16),
        (-1, 1, north + east, 16),
        (1, -1, south + west, -16),
    ):
        tip, a, b = corners[i, j], corners[i, -j], corners[-i, j]
        plane = ((a - tip).square() + (b - tip).square() + 4).sqrt()
        yield sign * (edge - tip - a - b) / (plane * ((tip + edge).square() + 32))
