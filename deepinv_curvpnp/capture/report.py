"""What the functions tell their caller of each image."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import deepinv as dinv
import torch
from torch import Tensor

from ..noise.model import as_noise_model
from .problem import Result


class _Fields(NamedTuple):
    sigma: float
    iterations: int
    uncertainty: Tensor | None = None


class Report(_Fields):
    """What was found in one image, in the image's own units. It unpacks to ``(sigma, iterations, uncertainty)``."""

    sigma: float  #: The noise level that was used; its root mean square, if it varies.
    iterations: int  #: Denoiser calls, or the dropout method's steps.
    uncertainty: Tensor | None  #: The dropout method's standard deviation, of shape (1, C, H, W).
    #: A ``GaussianNoise`` or a :class:`~deepinv_curvpnp.noise.PhotonNoise`; ``None`` if each channel has its own.
    noise: dinv.physics.NoiseModel | None = None
    #: The kernel that ``deblur`` estimated, of shape (1, 1, h, w): a single 1 if it did not sharpen.
    kernel: Tensor | None = None
    #: What that kernel is: ``"free-form"``, a name such as ``"disk:3.2"``, ``"sharp"``, or ``"unexplained"`` if the
    #: blur that was found has too little support.
    blur: str | None = None
    outliers: int = 0  #: The hot and dead pixels that were filled in.
    value_range: tuple[float, float] = (0.0, 1.0)  #: What was taken for black and white.
    channels: tuple["Report", ...] = ()  #: A report for each channel, if they were separate problems.

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, noise={self.noise}, outliers={self.outliers})"


def report_on(results: Sequence[Result]) -> Report:
    """The report on an image, from the result of each of its pictures."""
    spreads = [result.uncertainty for result in results if result.uncertainty is not None]
    sigma = math.hypot(*(result.sigma for result in results)) / math.sqrt(len(results))
    report = Report(sigma, max(result.iterations for result in results), torch.cat(spreads, 1) if spreads else None)
    lows, highs = zip(*(result.value_range for result in results), strict=True)
    report.outliers, report.value_range = sum(result.outliers for result in results), (min(lows), max(highs))
    if estimate := results[0].blur:
        report.kernel, report.blur = estimate.kernel.cpu()[None, None], estimate.name
    if len(results) > 1:
        report.channels = tuple(report_on([result]) for result in results)
    else:
        report.noise = as_noise_model([results[0].camera], [sigma])
    return report
