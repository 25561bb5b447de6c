"""deepinv's blur and downsampling, with an accurate proximal step."""

from typing import Any

import deepinv as dinv
import torch
from torch import Tensor

from ..checks import check_keywords
from .convolution import Convolution
from .kernels import bicubic_kernel


class _StableProx:
    def prox_l2(self, z: Tensor | float | None, y: Tensor, gamma: float | Tensor, **kwargs: Any) -> Tensor:
        """Minimise ``gamma |A x - y|^2 + |x - z|^2``.

        Circular padding has a closed form; the others use conjugate gradients preconditioned by it.

        :param z: the point to stay near.
        :param y: the measurement.
        :param gamma: a number, or one value an image.
        :param kwargs: ``max_iter`` and ``tol`` limit conjugate gradients, for this call only. deepinv's ``solver``,
            ``verbose`` and ``use_fft`` are accepted, and change nothing. To change the kernel, call ``update`` first.
        """
        check_keywords(kwargs, ("max_iter", "tol", "solver", "verbose", "use_fft"))
        kwargs.pop("use_fft", None)
        if y.ndim != 4 or not Convolution.describes(self):  # volumes, and subclasses with another operator
            return dinv.physics.LinearPhysics.prox_l2(self, z, y, gamma, **kwargs)
        dtype = y.dtype
        y = y.to(torch.promote_types(dtype, torch.float32))
        with torch.autocast(y.device.type, enabled=False):
            operator = Convolution.of(self, y, z.shape if isinstance(z, Tensor) and z.ndim else None)
            start = torch.as_tensor(0.0 if z is None else z).to(y).expand(*y.shape[:2], *operator.shape)
            gamma = torch.as_tensor(gamma, dtype=y.dtype, device=y.device).clamp(1e-12, 1e12)
            alpha = 1 / (gamma if gamma.ndim == 4 else gamma.reshape(-1, 1, 1, 1))
            steps, tol = kwargs.get("max_iter") or 1000, kwargs.get("tol") or 1e-6
            return operator.solve(start, y, alpha, steps=steps, tol=tol).to(dtype)


class Blur(_StableProx, dinv.physics.Blur):
    """:class:`deepinv.physics.Blur` with the same arguments, ``A`` and ``A_adjoint``, and a better ``prox_l2``.

    >>> physics = Blur(torch.ones(1, 1, 3, 3) / 9, padding="circular")
    >>> y = physics.A(torch.rand(1, 1, 8, 8))
    >>> x = physics.prox_l2(y, y, gamma=1e6)
    >>> torch.allclose(physics.A(x), y, atol=1e-3)
    True
    """


class Downsampling(_StableProx, dinv.physics.Downsampling):
    """:class:`deepinv.physics.Downsampling` with the same arguments, ``A`` and ``A_adjoint``, and a better ``prox_l2``.

    ``filter`` also takes the name ``"pillow"`` (or ``"matlab"``), for :func:`bicubic_kernel`.

    >>> Downsampling(filter="pillow", factor=3).A(torch.rand(1, 3, 24, 24)).shape
    torch.Size([1, 3, 8, 8])
    """

    @staticmethod
    def get_filter_parameters(
        img_size: tuple[int, ...] | None = None,
        filter: Tensor | str | list[str] | None = None,
        factor: int | float | Tensor | None = None,
        device: torch.device | str = "cpu",
    ) -> dict[str, Tensor]:
        """deepinv's method, with the added names.

        :meta private:
        """
        names = set(filter) if isinstance(filter, list) else {filter}
        if names in ({"pillow"}, {"matlab"}):
            filter = bicubic_kernel(dinv.physics.Downsampling.check_factor(factor))
        return dinv.physics.Downsampling.get_filter_parameters(img_size, filter, factor, device)
