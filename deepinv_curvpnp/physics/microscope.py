"""The point spread functions of an ideal microscope, from deepinv's scalar diffraction model."""

import math

import torch
import torch.nn.functional as F
from deepinv.physics.generator import DiffractionBlurGenerator3D
from torch import Tensor

from ..checks import check_positive

_FIRST_RING = 0.61  # the Airy pattern's first zero, in wavelengths over the aperture
_RINGS = 4  # how many such radii a kernel spans, at least
_DEPTHS = 2.5  # and how many axial resolutions on each side of the focus
_WIDEST = 48  # pixels from the axis to which the cone of defocused light is followed
_NYQUIST = 0.25  # the highest cut-off, in cycles a sample, at which intensity is sampled without aliasing
_IMMERSIONS = (1.0, 1.33, 1.515)  # air, water, oil
_MOST_SAMPLES = 1 << 27  # of a finely sampled kernel


def airy_kernel(radius: float) -> Tensor:
    """The pattern of a round aperture, (1, 1, h, w), whose first dark ring has this radius in pixels."""
    return _diffraction(_FIRST_RING / radius, 1.0, 0.0, 0, math.ceil(_RINGS * radius), 1)[:, :, 0]


def microscope_kernel(
    aperture: float,
    wavelength: float,
    pixel: float,
    step: float | None = None,
    *,
    index: float | None = None,
    confocal: bool = False,
) -> Tensor:
    r"""The kernel of a fluorescence microscope without aberrations, averaged over each pixel.

    .. math::

        h(r, z) = \left| \int_{|f| < \mathrm{NA} / \lambda}
            e^{2 \pi i (f \cdot r + z \sqrt{(n / \lambda)^2 - |f|^2})} \, df \right|^2

    :param aperture: the objective's numerical aperture.
    :param wavelength: of the emitted light, in nanometres.
    :param pixel: the side of a pixel in the sample, in micrometres.
    :param step: between planes, in micrometres. Without it, the kernel is that of the focal plane.
    :param index: the refractive index :math:`n` of the immersion; by default the first of air, water and oil that
        allows the aperture.
    :param confocal: give :math:`h^2`, for a closed pinhole.
    :return: a kernel of shape (1, 1, d, h, w), or (1, 1, h, w) without ``step``, that sums to 1.

    >>> microscope_kernel(1.4, 520, pixel=0.1, step=0.3, confocal=True).shape
    torch.Size([1, 1, 9, 11, 11])
    """
    check_positive(aperture=aperture, wavelength=wavelength, pixel=pixel, step=step, index=index)
    if not 100 <= wavelength <= 20000:
        raise ValueError(f"The wavelength is in nanometres, so it cannot be {wavelength:g}.")
    index = index or next((n for n in _IMMERSIONS if n > aperture), _IMMERSIONS[-1])
    if aperture >= index:
        raise ValueError(f"An aperture of {aperture:g} needs an immersion of a higher index than {index:g}.")
    length, power = wavelength / 1000, 1 + confocal
    depth = 0.0 if step is None else _DEPTHS * 2 * index * length / aperture**2 / power
    cone = 0.0 if confocal else depth * math.tan(math.asin(aperture / index)) / pixel
    radius = math.ceil(max(_RINGS * _FIRST_RING * length / aperture / pixel / power, min(cone, _WIDEST)))
    planes = math.ceil(depth / (step or 1))
    kernel = _diffraction(aperture * pixel / length, index * pixel / length, (step or 0) / pixel, planes, radius, power)
    return kernel[:, :, 0] if step is None else kernel


def _diffraction(cutoff: float, wavenumber: float, step: float, planes: int, radius: int, power: int) -> Tensor:
    """Lengths are in pixels. The kernel reaches ``planes`` and ``radius`` to each side of its centre."""
    fine = math.ceil(power * cutoff / _NYQUIST) | 1
    depth, side = 2 * planes + 1, (2 * radius + 1) * fine
    pupil = max(256, 2 * side)
    if depth * pupil**2 > _MOST_SAMPLES:
        raise ValueError(f"These optics need a kernel of {depth}x{side}x{side} samples: check their units.")
    generator = DiffractionBlurGenerator3D(
        (depth, side, side),
        zernike_index=(4,),
        fc=cutoff / fine,
        kb=wavenumber / fine,
        max_zernike_amplitude=0.0,
        pupil_size=(pupil, pupil),
        stepz_pixel=step * fine * (depth - 1) / depth,  # it spreads n planes over n steps, not n - 1
        rng=torch.Generator(),
    )
    kernel = F.avg_pool3d(generator.step()["filter"] ** power, (1, fine, fine))
    return kernel / kernel.sum()
