"""The choice between free-form kernels, fitted ones, and no blur at all."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from tqdm.auto import tqdm

from ..models import Networks
from ..models.fast import FastDenoiser
from ..physics.convolution import crop
from .canvas import Canvas
from .families import FAMILIES, fit_family, kernel_of, moments
from .pyramid import CARTOONS, coarse_to_fine
from .scene import refined
from .spectrum import Spectrum
from .taps import enlarged, framed, reframed
from .views import Views

_LARGEST, _SMALLEST_PICTURE = 101, 48  # pixels a side: of a kernel on the grid that is searched, and of a picture
_PART, _PREVIEW = 1536, 800_000  # of a large picture: the side that is searched, and the pixels that size up its blur
#: The support from which a kernel is believed. Sharp photographs give up to 0.03 for a family, and 0.08 for free taps.
_FITTED_SUPPORT, _FREE_SUPPORT = 0.05, 0.095
_FREE_REACH = 12  # pixels of standard deviation. Shorter taps fit less of a scene's own spectrum, and need less support
_ODD = 0.06  # a picture whose spectrum is odder, or supports a kernel more, is blurred even if no kernel is believed
_MOSTLY_SHARP = 0.2  # free taps with this much in one are a sharp subject and a soft ground, mixed
_NARROWEST = 0.7  # pixels of standard deviation; less is the softness of any lens
#: A family needs less support than free taps, which also fit the scene's own spectrum. A Gaussian rings least.
_ADVANTAGE = {"gaussian": 1.15, "disk": 1.1, "motion": 1.1}
#: The side of a sharp subject, and its support for a kernel: -0.4 or less, where that of a blurred part is above -0.1.
_SUBJECT, _SUBJECT_SUPPORT = 64, -0.2
_LEAST_SIGMA = 1.5 / 255
_ANNEALING = (3, 2.3, 1.7, 1.3, 1, 1)  # factors on the noise level in the rounds with the fast denoiser
_CAREFUL_ROUNDS, _CAREFUL_SIDE = 10, 35  # with the full one after those, which gains nothing on larger kernels
#: The noise level that stands for a free-form kernel's error, from barely believed to well supported.
_SUPPORTS, _DOUBTS = (0.1, 0.3), (5 / 255, 2 / 255)


class Estimate(NamedTuple):
    """A picture's blur."""

    kernel: Tensor  #: Of shape (h, w), centred on its centroid.
    name: str  #: ``free-form``, a named kernel, ``sharp`` or ``unexplained``.
    doubt: float = 0.0  #: The error that it may leave in the blurred picture, as a noise level.


def stacked(kernels: Sequence[Tensor | None]) -> Tensor:
    """Kernels of shape (1, 1, h, w) as one batch. ``None`` stands for no blur."""
    given = [torch.ones(1, 1, 1, 1) if kernel is None else kernel for kernel in kernels]
    shape = [max(kernel.shape[axis] for kernel in given) for axis in (-2, -1)]
    return torch.cat([reframed(kernel, shape) for kernel in given])


def find_blur(picture: Tensor, usable: Tensor, networks: Networks, family: str | None = None) -> Estimate:
    """The blur of a grey picture.

    :param usable: the pixels that are neither saturated nor missing.
    :param family: fit only this family.
    """
    sample = picture.flatten()[:: picture.numel() // 2**16 | 1].cpu()
    low, high = sample.quantile(torch.tensor([0.002, 0.998])).tolist()
    if min(picture.shape) < _SMALLEST_PICTURE or high <= low or not usable.any():
        return Estimate(picture.new_ones(1, 1), "sharp")
    gain = 0.85 / (high - low)
    views, scale = _bounded(Views((picture - low).mul_(gain).add_(0.05), usable))
    with tqdm(total=len(CARTOONS) + 3, desc="kernel", leave=False, disable=not networks.show_progress_bar) as bar:
        found = _search(views, networks, _LEAST_SIGMA * gain, family, bar)
    found = found._replace(doubt=found.doubt * min(1, high - low))
    if scale == 1 or found.kernel.numel() == 1:
        return found
    return Estimate(framed(enlarged(found.kernel, 1 / scale), 0, max(picture.shape)), "free-form", found.doubt)


def _bounded(views: Views) -> tuple[Views, float]:
    """A part of a large picture, reduced until its blur fits the search; and that reduction."""
    if views.shape.numel() <= _PART**2:
        return views, 1.0
    preview = (_PREVIEW / views.shape.numel()) ** 0.5
    extent = max(coarse_to_fine(views.part(preview, _PART), _LARGEST, CARTOONS[0]).shape) / preview
    scale = min(1.0, 0.8 * _LARGEST / extent)
    return views.part(scale, _PART), scale


def _search(views: Views, networks: Networks, least_sigma: float, family: str | None, bar: tqdm) -> Estimate:
    most, drafts = min(_LARGEST, min(views.shape) // 4 | 1), []
    for cartoon in CARTOONS if family in (None, "motion") else ():
        drafts.append(coarse_to_fine(views, most, cartoon))
        bar.update()
    canvas = views.canvas(1.0, max(side for draft in drafts for side in draft.shape) + 8 if drafts else most // 2)
    spectrum, none = Spectrum(canvas), canvas.y.new_ones(1, 1)
    draft = max(drafts, key=spectrum.support, default=none)
    names = [fit_family(one, spectrum, draft, most) for one in ([family] if family else FAMILIES)]
    supports = {name: spectrum.support(kernel_of(name)) * _ADVANTAGE[name.partition(":")[0]] for name in names}
    name, free_support = max(supports, key=supports.__getitem__), 0.0 if family else spectrum.support(draft)
    bar.update()

    if supports[name] > max(free_support, _FITTED_SUPPORT):
        found = Estimate(kernel_of(name).to(none), name)
    elif draft.max() < _MOSTLY_SHARP and free_support > _FREE_SUPPORT * min(1, moments(draft)[0] / _FREE_REACH):
        found = Estimate(draft, "free-form", float(np.interp(free_support, _SUPPORTS, _DOUBTS)))
    else:
        return Estimate(none, "unexplained" if max(free_support, spectrum.oddness) > _ODD else "sharp")
    level = networks.get("photo", none.device).estimate_noise(crop(canvas.y, canvas.size)[None, None]).item()
    sigma = max(least_sigma, level)
    if found.name == "free-form":  # a draft is wider than the blur, so it is refined before it is judged
        found = found._replace(kernel=_refined(canvas, draft, networks, sigma, most, bar))
    if moments(found.kernel)[0] < _NARROWEST or _has_sharp_subject(views, found.kernel, sigma):
        return Estimate(none, "sharp")
    return found


def _has_sharp_subject(views: Views, kernel: Tensor, sigma: float) -> bool:
    """Whether the picture's sharpest part has detail, above the noise, that this blur would have removed."""
    return Spectrum(views.sharpest(_SUBJECT, max(kernel.shape)), sigma).support(kernel) < _SUBJECT_SUPPORT


def _refined(canvas: Canvas, kernel: Tensor, networks: Networks, sigma: float, most: int, bar: tqdm) -> Tensor:
    network = networks.get("restoration", canvas.y.device)
    careful = not networks.fast and max(kernel.shape) <= _CAREFUL_SIDE
    kernel = refined(FastDenoiser(network), canvas, kernel, [sigma * factor for factor in _ANNEALING], most, steps=3)
    bar.update()
    return refined(network, canvas, kernel, [sigma] * _CAREFUL_ROUNDS, most, steps=2) if careful else kernel
