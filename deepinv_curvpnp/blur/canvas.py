"""A picture on a periodic grid, where convolutions and differences are products of spectra."""

from functools import cached_property

import torch
from torch import Tensor

from ..physics.convolution import extend, fast_length


def transfer(kernel: Tensor, shape: tuple[int, ...]) -> Tensor:
    """The half spectrum of a centred kernel."""
    return torch.fft.rfft2(extend(kernel, shape).roll([-(side // 2) for side in kernel.shape], (0, 1)))


def laplacian(shape: tuple[int, ...], like: Tensor) -> Tensor:
    """The half spectrum of the divergence of the gradient."""
    return transfer(like.new_tensor([[0, -1, 0], [-1, 4, -1], [0, -1, 0]]), shape).real


def gradient(x: Tensor) -> Tensor:
    """Forward differences, down and across."""
    return torch.stack([x.roll(-1, 0), x.roll(-1, 1)]).sub_(x)


def divergence(slopes: Tensor) -> Tensor:
    """The adjoint of :func:`gradient`."""
    return (slopes[0].roll(1, 0) + slopes[1].roll(1, 1)).sub_(slopes[0]).sub_(slopes[1])


class Canvas:
    """The picture in the top left corner, and a ramp from each of its borders to the opposite one.

    :param usable: where the picture is a linear view of the scene: not saturated, and not missing.
    :param reach: the side of the largest kernel that it must take.
    """

    def __init__(self, picture: Tensor, usable: Tensor, reach: int) -> None:
        self.size, y = picture.shape, picture
        for _ in range(2):
            length = fast_length(len(y) + reach + 4, 8)  # as the networks take it
            ramp = torch.linspace(0, 1, length - len(y) + 2, device=y.device)[1:-1, None]
            y = torch.cat([y, torch.lerp(y[-1], y[0], ramp)]).T
        self.y, self.shape = y.contiguous(), tuple(y.shape)
        self.framed, self.seen = extend(torch.ones_like(picture), self.shape), extend(usable.to(y), self.shape)
        rim = reach // 3 + 1
        #: Where differences can be trusted: beyond the frame, the scene is a guess.
        self.inner = self.seen * self.seen.roll(-1, 0) * self.seen.roll(-1, 1)
        self.inner *= self.framed.roll((rim, rim), (0, 1)) * self.framed.roll((-rim, -rim), (0, 1))
        self.inner[:rim], self.inner[:, :rim] = 0, 0

    @cached_property
    def laplacian(self) -> Tensor:
        """On this grid."""
        return laplacian(self.shape, self.y)

    @cached_property
    def spectrum(self) -> Tensor:
        """The picture's half spectrum."""
        return torch.fft.rfft2(self.y)

    @cached_property
    def slopes(self) -> Tensor:
        """The picture's gradient."""
        return gradient(self.y)

    @cached_property
    def contrast(self) -> float:
        """The picture's standard deviation, kept above zero."""
        return float(self.y.std()) + 1e-3

    def measured(self, residual: Tensor) -> Tensor:
        """The part of the picture's residual that counts. A saturated pixel still bounds the light from below."""
        return residual * self.framed * torch.maximum(self.seen, residual > 0)

    def image(self, spectrum: Tensor) -> Tensor:
        """From a half spectrum."""
        return torch.fft.irfft2(spectrum, self.shape)
