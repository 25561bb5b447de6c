"""Blur followed by subsampling, and the data step that goes with it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import deepinv as dinv
import torch
import torch.nn.functional as F
from deepinv.physics.functional import conv2d_fft, conv_transpose2d_fft
from scipy.fft import next_fast_len
from torch import Tensor

from ..tiling import Index, Window, windows
from .cg import conjugate_gradient
from .kernels import check_fits, check_kernel, cubic


def filtered(x: Tensor, transfer: Tensor) -> Tensor:
    """Apply a periodic filter, given by its half spectrum, to a batch of pictures or of volumes."""
    axes = tuple(range(-3 if x.ndim == 5 else -2, 0))
    return torch.fft.irfftn(torch.fft.rfftn(x, dim=axes) * transfer, x.shape[axes[0] :], axes)


def fast_length(least: int, multiple: int) -> int:
    """A side for an FFT. ``multiple`` must be even: MKL takes 2 to 10 times as long on an odd side."""
    return multiple * next_fast_len(math.ceil(least / multiple), real=True)


class _Spectra(NamedTuple):
    transfer: Tensor
    eigenvalues: Tensor  # of the periodic A A^T, on the grid of y
    fine_eigenvalues: Tensor  # the same, repeated over the grid of x


class Convolution:
    """``A x = (kernel * x)[::factor, ::factor]`` in deepinv's conventions, with its spectra computed once.

    :param kernel: of shape (1 or B, 1 or C, h, w), in the dtype and on the device to compute in. For volumes it has
        a depth too, the factor is 1, and the padding is circular or valid.
    :param shape: the sides of ``x``.
    """

    def __init__(self, kernel: Tensor, shape: Sequence[int], factor: int = 1, padding: str = "circular") -> None:
        self.kernel, self.shape, self.factor, self.padding = kernel, tuple(shape), factor, padding
        size, valid = kernel.shape[2:], padding == "valid"
        check_fits(kernel, shape)
        self.periodic = padding == "circular" and all(n % factor == 0 for n in shape)
        blurred = [n - valid * (k - 1) for n, k in zip(shape, size, strict=True)]
        #: The sides of ``y``.
        self.measured = tuple(math.ceil(n / factor) for n in blurred)
        #: The periodic grid that holds ``y`` in its top left corner; the rest of it is not observed.
        self.grid = self.measured
        if not self.periodic:
            sides = (math.ceil((n + k - 1) / factor) for n, k in zip(blurred, size, strict=True))
            self.grid = tuple(fast_length(side, 4 if len(size) == 2 else 2) for side in sides)
        self._canvas = tuple(n * factor for n in self.grid)
        self._anchor = tuple(k - 1 if valid else k // 2 for k in size)

    @cached_property
    def spectra(self) -> _Spectra:
        """On :attr:`grid` times the factor."""
        axes = tuple(range(2, self.kernel.ndim))
        centred = extend(self.kernel, self._canvas).roll([-a for a in self._anchor], axes)
        if len(axes) == 3:  # half the memory, with no aliases to add up
            transfer = torch.fft.rfftn(centred, dim=axes)
            power = transfer.abs().square()
            return _Spectra(transfer, power, power)
        spectrum = torch.fft.fft2(centred)
        aliases = spectrum.abs().square().unflatten(-1, (self.factor, -1)).unflatten(-3, (self.factor, -1))
        eigenvalues, half = aliases.mean((-4, -2)), self._canvas[1] // 2 + 1
        coarse, fine = eigenvalues[..., : self.grid[1] // 2 + 1], eigenvalues.tile(self.factor, self.factor)[..., :half]
        return _Spectra(spectrum[..., :half].contiguous(), coarse.contiguous(), fine.contiguous())

    @cached_property
    def absolute(self) -> Convolution:
        """The same operator with the kernel's negative taps made positive."""
        return Convolution(self.kernel.abs(), self.shape, self.factor, self.padding)

    @staticmethod
    def describes(physics: dinv.physics.Physics) -> bool:
        """Whether ``physics`` is one of deepinv's convolutions, or a subclass that keeps its ``A``."""
        known = (dinv.physics.Blur, dinv.physics.BlurFFT, dinv.physics.Downsampling)
        return any(getattr(type(physics), "A", None) is kind.A for kind in known)

    @classmethod
    def solves(cls, physics: dinv.physics.Physics, y: Tensor) -> bool:
        """Whether it :meth:`describes` the physics, with a padding that it has for these axes."""
        blurs_volumes = isinstance(physics, dinv.physics.Blur) and physics.padding in ("valid", "circular")
        return cls.describes(physics) and (y.ndim != 5 or blurs_volumes)

    @classmethod
    def of(cls, physics: dinv.physics.Physics, y: Tensor, shape: Sequence[int] | None = None) -> Convolution:
        """The operator of a physics that it :meth:`describes`, checked against the measurement ``y``."""
        factor, padding = getattr(physics, "factor", 1), getattr(physics, "padding", "circular")
        kernel = physics.filter
        if kernel is None and not isinstance(physics, dinv.physics.Downsampling):
            raise ValueError("The physics has no kernel: give it a `filter`.")
        if kernel is None:  # then deepinv ignores the padding, which may be anything
            kernel, padding = y.new_ones(1, 1, 1, 1), padding if padding == "valid" else "circular"
        kernel = kernel.to(y)
        if kernel.ndim != y.ndim or any(k not in (1, n) for k, n in zip(kernel.shape[:2], y.shape[:2], strict=True)):
            raise ValueError(f"A kernel of shape {tuple(kernel.shape)} does not fit y of shape {tuple(y.shape)}.")
        shape = shape or getattr(physics, "imsize", None) or getattr(physics, "img_size", None)
        operator = (
            cls.seeing(y, kernel, factor, padding)
            if shape is None
            else cls(kernel, shape[2 - y.ndim :], factor, padding)
        )
        if operator.measured != y.shape[2:]:
            raise ValueError(f"y has the shape {tuple(y.shape[2:])}, but the physics gives {operator.measured}.")
        return operator

    @classmethod
    def seeing(cls, y: Tensor, kernel: Tensor, factor: int = 1, padding: str = "valid") -> Convolution:
        """The operator whose measurements have the shape of ``y``."""
        sides = zip(y.shape[2:], kernel.shape[2:], strict=True)
        return cls(kernel, [n * factor + (k - 1) * (padding == "valid") for n, k in sides], factor, padding)

    def check(self) -> None:
        """Refuse a blur that cannot be undone."""
        check_kernel(self.kernel)
        if self.factor == 1 and len(self.shape) == 2:  # a thin stack's kernel may well be deeper than it
            check_fits(self.kernel, self.measured)

    def forward(self, x: Tensor) -> Tensor:
        """``A x``."""
        if self.periodic or self.padding == "valid":
            blurred = filtered(extend(x, self._canvas), self.spectra.transfer)
        else:
            blurred = conv2d_fft(x, self.kernel, padding=self.padding)
        return crop(blurred[..., :: self.factor, :: self.factor], self.measured)

    def adjoint(self, y: Tensor) -> Tensor:
        """``A^T y``."""
        if self.periodic or self.padding == "valid":
            return crop(filtered(self._spread(y, self._canvas), self.spectra.transfer.conj()), self.shape)
        return conv_transpose2d_fft(self._spread(y, self.shape), self.kernel, padding=self.padding)

    def solve(
        self, z: Tensor, y: Tensor, alpha: Tensor, seen: Tensor | None = None, steps: int = 1000, tol: float = 1e-6
    ) -> Tensor:
        """Minimise ``|A x - y|^2 + alpha |x - z|^2`` as ``z + A^T (A A^T + alpha)^-1 (y - A z)``.

        This form never divides by ``alpha``, so it stays accurate in float32.

        :param seen: which samples of ``y`` count, by default all.
        :param steps: with ``tol``, the limits of conjugate gradients where there is no closed form.
        """
        residual = y - self.forward(z)
        if self.periodic and seen is None:
            return z + self.periodic_response(residual, alpha)
        spectrum = self.spectra.eigenvalues + alpha
        inverse = spectrum.detach().reciprocal()

        def keep(d: Tensor) -> Tensor:
            return d if seen is None else d * seen

        def on_grid(d: Tensor, transfer: Tensor) -> Tensor:
            return keep(crop(filtered(extend(d, self.grid), transfer), self.measured))

        def operator(d: Tensor) -> Tensor:
            if self.padding == "valid":
                return on_grid(d, spectrum)
            return keep(self.forward(self.adjoint(d))) + alpha * d

        dual = conjugate_gradient(operator, lambda d: on_grid(d, inverse), keep(residual), steps, tol, y.ndim - 2)
        return z + self.adjoint(dual)

    def periodic_response(self, residual: Tensor, alpha: Tensor) -> Tensor:
        """What the periodic data step adds to ``z`` for a residual on :attr:`grid`."""
        transfer = self.spectra.transfer.conj() / (self.spectra.fine_eigenvalues + alpha)
        return crop(filtered(self._spread(residual, self._canvas), transfer), self.shape)

    def interpolate(self, y: Tensor) -> Tensor:
        """``y`` on the grid of ``x``: cubic interpolation, with each sample where the kernel's centroid puts it."""
        for dim in range(-len(self.shape), 0):
            profile, length = self.kernel.detach().movedim(dim, -1).flatten(2, -2).sum(2), y.shape[dim]
            taps = torch.arange(profile.shape[-1], device=y.device)
            centroid = (profile * taps).sum(-1, keepdim=True) / profile.sum(-1, keepdim=True)
            if self.factor == 1:
                centroid = torch.full_like(centroid, len(taps) // 2)
            position = (torch.arange(self.shape[dim], device=y.device) - self._anchor[dim] + centroid) / self.factor
            position, size = (
                position[(slice(None), slice(None), *[None] * (y.ndim - 3))].movedim(-1, dim),
                list(y.shape),
            )
            size[dim] = self.shape[dim]
            result = y.new_zeros(size)
            for offset in (0,) if self.factor == 1 else (-1, 0, 1, 2):
                index = position.floor().long() + offset
                inside = index % length if self.periodic else index.clamp(0, length - 1)
                result.addcmul_(y.gather(dim, inside.expand(size)), cubic(position - index))
            y = result
        return y

    def frame(self, x: Tensor) -> Tensor:
        """The part of ``x`` that lies under ``y``: with valid padding, ``x`` without its margin."""
        starts = [(k - 1) // 2 * (self.padding == "valid") for k in self.kernel.shape[2:]]
        return crop(
            x[(slice(None), slice(None), *(slice(n, None) for n in starts))], [n * self.factor for n in self.measured]
        )

    def windows(self, tile: int, halo: int | Sequence[int], rim: int = 0) -> list[tuple[Index, Window]]:
        """Split a problem with valid padding into smaller ones: each a part of ``y``, and the window of ``x`` it saw.

        The arguments are those of :func:`~deepinv_curvpnp.tiling.windows`, in pixels of ``x``.
        """

        def fine(outer: slice, core: slice, axis: int) -> tuple[slice, slice, slice]:
            length, samples, taps = self.shape[axis], self.measured[axis], self.kernel.shape[axis]
            first = outer.start * self.factor
            last = length if outer.stop == samples else outer.stop * self.factor + taps - 1
            start = 0 if core.start == 0 else core.start * self.factor + taps // 2
            stop = length if core.stop == samples else core.stop * self.factor + taps // 2
            return slice(first, last), slice(start - first, stop - first), slice(start, stop)

        halos = [halo] * len(self.shape) if isinstance(halo, int) else halo
        parts = windows(self.measured, tile // self.factor, [n // self.factor for n in halos], rim=rim // self.factor)
        axes = range(-len(self.shape), 0)
        return [(y.outer, Window.of(*(fine(y.outer[axis], y.core[axis], axis) for axis in axes))) for y in parts]

    def _spread(self, y: Tensor, shape: Sequence[int]) -> Tensor:
        if self.factor == 1:
            return extend(y, shape)
        fine, (height, width) = y.new_zeros(*y.shape[:2], *shape), y.shape[-2:]
        fine[..., : height * self.factor : self.factor, : width * self.factor : self.factor] = y
        return fine


def extend(x: Tensor, shape: Sequence[int]) -> Tensor:
    """``x`` with zeros after the end of each axis."""
    margins = [width for axis in range(-1, -len(shape) - 1, -1) for width in (0, shape[axis] - x.shape[axis])]
    return F.pad(x, margins) if any(margins) else x


def crop(x: Tensor, shape: Sequence[int]) -> Tensor:
    """The top left of ``x``."""
    return x[(slice(None),) * (x.ndim - len(shape)) + tuple(slice(n) for n in shape)]
