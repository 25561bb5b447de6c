"""Any linear physics of deepinv's, as a real matrix from images to vectors."""

from collections.abc import Sequence
from functools import cached_property
from typing import TypeAlias

import deepinv as dinv
import torch
from torch import Tensor

Measurement: TypeAlias = Tensor | dinv.utils.TensorList
_UNSEEN = 1e-6  # of a measurement's largest value: what rounding leaves of a sample that sees nothing


def parts_of(y: Measurement) -> list[Tensor]:
    """The tensors of a measurement, which has several if the physics is a stack."""
    return [y] if isinstance(y, Tensor) else [part for item in y for part in parts_of(item)]


def each_image(values: Tensor, like: Tensor) -> Tensor:
    """One value an image, shaped to broadcast against ``like``."""
    return values.reshape(-1, *[1] * (like.ndim - 1))


class LinearOperator:
    """The operator behind one measurement.

    Measurements are real, of shape (B, M), whatever the physics gives. Images are real too: the real and imaginary
    parts of a complex one are its channels.
    """

    def __init__(self, physics: dinv.physics.LinearPhysics, y: Measurement) -> None:
        self.physics, self.measurement = physics, y
        self._weights: Tensor | None = None
        self.dtype = torch.promote_types(parts_of(y)[0].real.dtype, torch.float32)
        self.y = self.flatten(y)
        with torch.no_grad():
            x = physics.A_adjoint(y)
        if not isinstance(x, Tensor) or x.ndim not in (4, 5):
            raise ValueError(f"{type(physics).__name__} must act on images (B, C, H, W) or volumes (B, C, D, H, W).")
        self._image_type = x.dtype
        self.shape = self.as_channels(x).shape

    def forward(self, x: Tensor) -> Tensor:
        """``A x``."""
        return self._weigh(self.flatten(self.physics.A(self.as_image(x))))

    def adjoint(self, y: Tensor) -> Tensor:
        """``A^T y``."""
        return self.as_channels(self.physics.A_adjoint(self.unflatten(self._weigh(y))))

    def weighted(self, weights: Tensor) -> "LinearOperator":
        """With each part of the measurement multiplied by its weight, from (B, parts)."""
        other = LinearOperator(self.physics, self.measurement)
        other._weights = self.each_sample(weights)
        other.y = other._weigh(self.y)
        return other

    def each_sample(self, values: Tensor) -> Tensor:
        """From (B, 1 or parts) to (B, M)."""
        columns = values.expand(-1, len(self.sizes)).split(1, 1)
        return torch.cat([column.expand(-1, size) for column, size in zip(columns, self.sizes, strict=True)], 1)

    def _weigh(self, y: Tensor) -> Tensor:
        return y if self._weights is None else self._weights * y

    def as_channels(self, x: Tensor) -> Tensor:
        """One of the physics' images, as real channels."""
        if self._image_type.is_complex:
            x = torch.cat([x.real, x.imag if x.is_complex() else torch.zeros_like(x)], 1)
        return x.to(self.dtype)

    def as_image(self, x: Tensor) -> Tensor:
        """Undo :meth:`as_channels`."""
        return (torch.complex(*x.chunk(2, 1)) if self._image_type.is_complex else x).to(self._image_type).contiguous()

    def flatten(self, y: Measurement) -> Tensor:
        """One of the physics' measurements, as (B, M)."""
        real = (torch.view_as_real(part.resolve_conj()) if part.is_complex() else part for part in parts_of(y))
        return torch.cat([part.flatten(1).to(self.dtype) for part in real], 1)

    def unflatten(self, y: Tensor) -> Measurement:
        """Undo :meth:`flatten`."""
        pieces = iter(y.split(self.sizes, 1))

        def shaped(like: Measurement) -> Measurement:
            if not isinstance(like, Tensor):
                return dinv.utils.TensorList([shaped(item) for item in like])
            piece = next(pieces)
            piece = torch.complex(piece[:, ::2], piece[:, 1::2]) if like.is_complex() else piece
            return piece.reshape(like.shape).to(like.dtype).contiguous()

        return shaped(self.measurement)

    @cached_property
    def sizes(self) -> list[int]:
        """The number of real values in each part of one measurement."""
        return [part[0].numel() * (1 + part.is_complex()) for part in parts_of(self.measurement)]

    def _white(self, shape: Sequence[int]) -> Tensor:
        """Seeded white noise: the same for every image and on every device."""
        draw = torch.randn(1, *shape[1:], generator=torch.Generator().manual_seed(0), device="cpu")
        return draw.to(self.y).expand(*shape)

    @cached_property
    def _response(self) -> Tensor:
        with torch.no_grad():
            response = self.forward(self._white(self.shape))
        if response.shape != self.y.shape:
            raise ValueError(f"y has {self.y.numel()} values, but the physics gives {response.numel()}.")
        return response

    @cached_property
    def seen(self) -> Tensor:
        """The samples that depend on the image. A mask leaves the others in ``y``, as zeros."""
        parts = self._response.abs().split(self.sizes, 1)
        return torch.cat([part > _UNSEEN * part.amax(1, keepdim=True) for part in parts], 1)

    @property
    def probe(self) -> Tensor:
        """A measurement of unit noise alone."""
        return self._white(self.y.shape).sign() * self.seen

    @cached_property
    def gain(self) -> Tensor:
        """The singular value at which a typical part of the signal passes, (B,). It is 1 for any projection."""
        with torch.no_grad():
            return self.adjoint(self._response).flatten(1).norm(dim=1) / self._response.norm(dim=1)
