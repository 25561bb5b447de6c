"""The choice between free-form kernels, fitted ones, and no blur at all."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from tqdm.auto import tqdm

from ..models import Networks
from ..noise.blocks import on_grid
from ..physics.convolution import crop
from .families import FAMILIES, fit_family, kernel_of, moments
from .polish import polished
from .search import coarse_to_fine, reach_of
from .spectrum import Spectrum
from .taps import framed, reframed, resized
from .views import Views

_LARGEST, _SMALLEST_PICTURE = 101, 48  # pixels a side: of a kernel on the grid that is searched, and of a picture
_FRAME = 181  # such a kernel needs far more room: it is centred on its centroid, and wider at a coarse scale
_PART, _PREVIEW = 1536, 800_000  # of a large picture: the side that is searched, and the pixels that size up its blur
_BAR = "{l_bar}{bar}| {elapsed}"
_DRAFTS, _FAST_DRAFTS = 8, 2  # the searches that begin
_POLISHED = 35  # the longest side of a kernel that the full network improves
_BELIEVED = 0.045  # the support from which a kernel is used
#: What the finder's estimate of a long draft's log error adds to its support. The spectrum shows little of a shake that
#: rests, or of one among lamps; but the shakes that the finder sees in sharp photographs are seldom ones that it is
#: sure of.
_SURE_AND_UNSURE, _VOTES, _LONG = (-2.0, -0.7), (0.1, -0.03), 5.0  # the last in pixels of standard deviation
_LENS = 1.3  # pixels of standard deviation; a round draft below it is a Gaussian or a disk, plus the scene's own grain
_NARROWEST = 0.7  # pixels of standard deviation; less is the softness of any lens
#: The side of a sharp subject, and its support for a kernel: -0.7 or less, where that of a shaken lamp may be -0.3.
_SUBJECT, _SUBJECT_SUPPORT = 64, -0.4
_LEAST_SIGMA = 1.5 / 255
#: The noise level that stands for a free-form kernel's error, by the finder's estimate of its logarithm.
_LOG_ERRORS, _DOUBTS = (-1.4, -0.4), (2 / 255, 6 / 255)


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
    with tqdm(total=200, desc="kernel", leave=False, disable=not networks.show_progress_bar, bar_format=_BAR) as bar:
        views, scale = _bounded(Views((picture - low).mul_(gain).add_(0.05), usable), networks)
        found = _search(views, networks, _LEAST_SIGMA * gain, family, bar)
    found = found._replace(doubt=found.doubt * min(1, high - low))
    if scale == 1 or found.kernel.numel() == 1:
        return found
    return Estimate(framed(resized(found.kernel, 1 / scale), max(picture.shape)), "free-form", found.doubt)


def _bounded(views: Views, networks: Networks) -> tuple[Views, float]:
    """A part of a large picture, reduced until its blur fits the search; and that reduction."""
    if views.shape.numel() <= _PART**2:
        return views, 1.0
    preview = (_PREVIEW / views.shape.numel()) ** 0.5
    finder = networks.finder_on(views.reduced(1.0)[0].device)
    extent = max(coarse_to_fine(finder, views.part(preview, _PART), _FRAME, 1, lambda _: None).kernel.shape) / preview
    scale = min(1.0, 0.8 * _LARGEST / extent)
    return views.part(scale, _PART), scale


def _search(views: Views, networks: Networks, least_sigma: float, family: str | None, bar: tqdm) -> Estimate:
    most, none = min(_FRAME, min(views.shape) // 3 | 1), views.reduced(1.0)[0].new_ones(1, 1)
    count = _FAST_DRAFTS if networks.fast else _DRAFTS
    _, draft, log_error = coarse_to_fine(networks.finder_on(none.device), views, most, count, bar.update)
    canvas = views.canvas(1.0, reach_of(draft, most))
    spectrum = Spectrum(canvas)
    major, minor, _ = moments(draft)
    named = [family] if family else ["gaussian", "disk"] if major < _LENS and minor > major / 2 else None
    merit, name = max(fit_family(one, spectrum, draft, min(most, _LARGEST)) for one in named or FAMILIES)
    if named or merit > spectrum.support(draft):
        found = Estimate(kernel_of(name).to(none), name)
    else:
        found = Estimate(draft, "free-form", float(np.interp(log_error, _LOG_ERRORS, _DOUBTS)))
    if moments(found.kernel)[0] < _NARROWEST:
        return Estimate(none, "sharp")
    level = networks.get("photo", none.device).estimate_noise(on_grid(crop(canvas.y, canvas.size)[None, None])).item()
    if _has_sharp_subject(views, found.kernel, sigma := max(least_sigma, level)):
        return Estimate(none, "sharp")
    vote = min(1, major / _LONG) * np.interp(log_error, _SURE_AND_UNSURE, _VOTES)
    if spectrum.support(found.kernel) + vote < _BELIEVED:
        return Estimate(none, "unexplained")
    if found.name == "free-form" and not networks.fast and max(draft.shape) <= _POLISHED:
        network = networks.get("restoration", none.device)
        return found._replace(kernel=polished(network, canvas, draft, sigma, most, bar.update))
    return found


def _has_sharp_subject(views: Views, kernel: Tensor, sigma: float) -> bool:
    """Whether the picture's sharpest part has detail, above the noise, that this blur would have removed."""
    return Spectrum(views.sharpest(_SUBJECT, max(kernel.shape)), sigma).support(kernel) < _SUBJECT_SUPPORT
