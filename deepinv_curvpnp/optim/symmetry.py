"""The eight flips and rotations of an image, in an order in which neighbours differ."""

from torch import Tensor

_FLIPS = ((), (-2, -1), (-2,), (-1,))


def turn(x: Tensor, k: int) -> Tensor:
    """The ``k``-th symmetry of ``x``; the first is ``x`` itself."""
    x = _flip(x, k)
    return x.mT if _transposes(k) else x


def turn_back(x: Tensor, k: int) -> Tensor:
    """Undo :func:`turn`."""
    return _flip(x.mT if _transposes(k) else x, k)


def _flip(x: Tensor, k: int) -> Tensor:
    return x.flip(_FLIPS[k % 4]) if k % 4 else x


def _transposes(k: int) -> bool:
    return (k + k // 4) % 2 == 1
