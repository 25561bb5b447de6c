"""One call for a real picture: its own units, open borders, and any size."""

from dataclasses import replace
from functools import partial
from typing import Any, Literal

import deepinv as dinv
from numpy import ndarray
from torch import Tensor

from .blur import FAMILIES, stacked
from .capture.batches import restore_each
from .capture.colour import in_linear_light
from .capture.denoising import by_denoiser, measure_noise
from .capture.inversion import by_curvpnp, by_dropout
from .capture.options import Options
from .capture.problem import Stage
from .capture.report import Report
from .capture.saturation import with_saturation
from .capture.unknown_blur import UnknownBlur
from .capture.volumes import slice_by_slice
from .checks import check_shape
from .models import Networks
from .models.networks import Role
from .noise.model import as_noise_model, described_by
from .optim import DropoutDeconvolution
from .physics import as_kernel, bicubic_kernel
from .physics.kernels import cut_to_fit

__all__ = ["Options", "Report", "deblur", "denoise", "estimate_kernel", "estimate_noise_model", "upscale"]

Kernel = str | Tensor | ndarray


def denoise(y: Tensor, **options: Any) -> Tensor:
    """Remove even or photon noise of an unknown level, which may vary across the picture.

    :param y: images of shape (B, C, H, W): floats in [0, 1], or anything else with ``value_range``. Volumes of shape
        (B, C, D, H, W) are taken slice by slice, each with one range and one noise model.
    :param options: see :class:`~deepinv_curvpnp.restore.Options`.
    :return: images with the shape, type, units and device of ``y``. Floats are not clipped.

    >>> import torch
    >>> y = 0.5 + 0.05 * torch.randn(1, 3, 64, 64)
    >>> x = denoise(y, report=lambda found: print(f"{found.sigma:.2f}"))
    0.05
    """
    settings = Options(**options)
    networks = _networks(settings, "photo")
    solver = partial(by_denoiser, networks, settings.strength, bool(settings.weights))
    return restore_each(y, partial(slice_by_slice, networks, solver), settings, maps=True)


def deblur(
    y: Tensor,
    kernel: Kernel | None = None,
    *,
    linear: bool = False,
    method: Literal["curvpnp", "dropout"] | DropoutDeconvolution = "curvpnp",
    **options: Any,
) -> Tensor:
    """Remove blur, and noise of an unknown level. ``y``, ``options`` and the result are as in :func:`denoise`.

    :param kernel: by default it is estimated, as by :func:`estimate_kernel`; ``"gaussian"``, ``"disk"`` or ``"motion"``
        fits that family. Or a name with a size such as ``"gaussian:1.5"``, or an array of any scale: a convolution
        kernel, with its centre at ``(h // 2, w // 2)``. For volumes, an array of shape (d, h, w) or (C, d, h, w)
        deconvolves in three dimensions, and a name or an array of two axes slice by slice.
    :param linear: undo the sRGB tone curve first, since lenses blur light and not code values.
    :param method: ``"dropout"``, or a :class:`~deepinv_curvpnp.DropoutDeconvolution`, uses no trained weights.

    >>> import torch
    >>> deblur(torch.rand(1, 1, 24, 32), "motion:5,30").shape
    torch.Size([1, 1, 24, 32])
    """
    settings = Options(**options)
    stages: list[Stage] = [in_linear_light, with_saturation] if linear else [with_saturation]
    if method == "dropout":
        method = DropoutDeconvolution(show_progress_bar=settings.progress)
    if not isinstance(method, DropoutDeconvolution) and method != "curvpnp":
        raise ValueError(f"method must be 'curvpnp' or 'dropout', not {method!r}.")
    networks = _networks(settings, "restoration")
    if kernel is None or (isinstance(kernel, str) and kernel.lower() in FAMILIES):
        if method != "curvpnp":
            raise ValueError("The dropout method needs the kernel, since estimating one takes trained weights.")
        _check_pictures(y)
        return restore_each(y, UnknownBlur(networks, settings.strength, kernel and kernel.lower()), settings, stages)
    check_shape(y, integers=True, volumes=True)
    blur = as_kernel(kernel, volume=y.ndim == 5)
    solver = partial(slice_by_slice, networks, partial(by_curvpnp, networks, settings.strength))
    if isinstance(method, DropoutDeconvolution):
        if blur.ndim == 5:
            raise ValueError("The dropout method takes kernels of two axes only.")
        solver = partial(slice_by_slice, None, partial(by_dropout, method, settings.strength))
    return restore_each(y, solver, settings, stages, cut_to_fit(blur, y.shape) if blur.ndim == 5 else blur)


def estimate_kernel(y: Tensor, family: str | None = None, **options: Any) -> Tensor:
    r"""Find the blur kernel :math:`k` in :math:`y = k * x + n` from each picture alone, with no size given.

    A free-form kernel is found from coarse to fine: in turns, a small network restores the scene, and the kernel is
    fitted to its edges and to those of an :math:`\ell_0` cartoon (Xu, Zheng and Jia, 2013). It competes with fitted
    Gaussians, disks and lines, and with no blur at all, by how well each explains the picture's power spectrum.

    :param y: images of shape (B, C, H, W). The channels of an image share one kernel.
    :param family: ``"gaussian"``, ``"disk"`` or ``"motion"``, to fit only that.
    :param options: see :class:`~deepinv_curvpnp.restore.Options`.
    :return: a filter for :class:`deepinv.physics.Blur`, of shape (B, 1, h, w) with odd sides, centred on its centroid.
        It is a single 1 for a picture that is sharp, or that no kernel explains.

    >>> import torch
    >>> estimate_kernel(torch.full((1, 1, 32, 32), 0.5))
    tensor([[[[1.]]]])
    """
    if family is not None and family not in FAMILIES:
        raise ValueError(f"family must be one of {', '.join(FAMILIES)}, not {family!r}.")
    _check_pictures(y)
    settings, reports = Options(**options), list[Report]()
    solver = UnknownBlur(_networks(settings, "restoration"), settings.strength, family).only_estimating()
    restore_each(y, solver, replace(settings, report=reports.append), [with_saturation])
    for report in reports:
        if settings.report:
            settings.report(report)
    return stacked([report.kernel for report in reports]).to(y.device)


def upscale(y: Tensor, factor: int, kernel: Kernel | None = None, **options: Any) -> Tensor:
    """Enlarge by a whole factor, removing noise. ``y``, ``options`` and the result are as in :func:`denoise`.

    :param kernel: the blur, as in :func:`deblur`, after which the top left pixel of each block was kept. By default
        the reduction was Pillow's bicubic, and the result lines up with Pillow's enlargement.

    >>> import torch
    >>> upscale(torch.rand(1, 3, 7, 5), 3).shape
    torch.Size([1, 3, 21, 15])
    """
    if factor != int(factor) or factor < 2:
        raise ValueError(f"factor must be a whole number from 2, not {factor}.")
    factor, settings = int(factor), Options(**options)
    networks = _networks(settings, "restoration")
    solver = partial(slice_by_slice, networks, partial(by_curvpnp, networks, settings.strength))
    blur = bicubic_kernel(factor) if kernel is None else as_kernel(kernel)
    return restore_each(y, solver, settings, [with_saturation], blur, factor)


def estimate_noise_model(y: Tensor, networks: Networks | None = None) -> dinv.physics.NoiseModel:
    r"""Tell even noise from photon noise, and measure it.

    The variance of the finest detail is fitted as :math:`\gamma x + b` against the brightness :math:`x`, without hot
    pixels, NaN and clipped areas. If it plainly rises along that line, the noise is a
    :class:`~deepinv_curvpnp.noise.PhotonNoise`. One picture cannot tell the offset from the read noise, so trust only
    the ``gain`` and the ``intercept``.

    :param y: images of shape (B, C, H, W), or volumes, in any units. The channels of an image share one model.
    :param networks: the :class:`~deepinv_curvpnp.models.Networks` that read the level, by default the shipped ones.
    :return: a :class:`deepinv.physics.GaussianNoise` or a :class:`~deepinv_curvpnp.noise.PhotonNoise`, in the units of
        ``y``, with one value an image. If only some images have photon noise, the others have a gain of 0.

    >>> import torch
    >>> ramp = torch.linspace(5, 100, 128).expand(1, 1, 128, 128)
    >>> round(estimate_noise_model(4 * torch.poisson(ramp)).gain.item())
    4
    >>> round(estimate_noise_model(ramp + 3 * torch.randn_like(ramp)).sigma.item())
    3
    """
    reports = list[Report]()
    settings = Options(value_range="auto", colour=True, precision=None, networks=networks, report=reports.append)
    restore_each(y, partial(measure_noise, _networks(settings, "photo")), settings)
    described = [described_by(report.noise, 1) for report in reports]
    cameras = [one[0] if isinstance(one, list) else None for one in described]
    return as_noise_model(cameras, [report.sigma for report in reports]).to(y.device)


def _check_pictures(y: Tensor) -> None:
    if getattr(y, "ndim", 0) == 5:
        raise ValueError("A kernel is estimated only for pictures: give a volume's, measured or from its optics.")


def _networks(options: Options, role: Role) -> Networks:
    """The caller's networks, with ``weights`` in the task's main role."""
    changes: dict[str, Any] = {role: options.weights} if options.weights else {}
    changes |= {"tile": options.tile, "precision": options.precision, "show_progress_bar": options.progress}
    changes["fast"] = options.fast
    return replace(options.networks or Networks(), **changes)
