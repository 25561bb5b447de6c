"""The noise's variance against brightness, fitted without trained weights.

A fourth difference along both axes removes nearly all of a scene. The mean square of what it leaves is the variance,
and the same filter, squared, gives the brightness that this variance belongs to.
"""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..physics.filters import gaussian_filter
from .outliers import smallest_step

_DIFFERENCE = np.array([1.0, -4, 6, -4, 1]) / np.sqrt(70)
_PATCH, _PATCHES = 32, 96  # the sample of a large picture
_EDGES = 1 - np.array([1, 0.9, 0.8, 0.65, 0.5, 0.35, 0.2, 0.1, 0.05, 0.02, 0.01, 0.004, 0.001, 0])  # of bins, by rank
_FEWEST = 30  # samples in a bin
_SAMPLES_A_DEGREE = 5.0  # neighbouring outputs of the filter are nearly the same
_TRIM, _KEPT = 12.0, 0.9931  # squares above this many variances are edges; Gaussian noise keeps that much of its power
_CLIPPED = 0.025  # the share of white pixels nearby from which the others are a biased sample
_MODEL_ERROR = 0.04  # no bin's variance is trusted beyond this share, however many samples it has
# What makes it photon noise: the variance rises by a factor, beyond chance, along a line, and with light tails.
_RISE, _EVIDENCE, _UNEXPLAINED, _TAIL = 1.5, 12.0, 0.12, 0.012


class Line(NamedTuple):
    """``variance = gain * (brightness - floor)``."""

    gain: float
    floor: float


class _Samples(NamedTuple):
    brightness: np.ndarray
    squares: np.ndarray  # of the fourth difference
    smoothed: np.ndarray  # the brightness, which here the noise hardly moves
    black: np.ndarray  # whether it is the darkest value


class _Bins(NamedTuple):
    brightness: np.ndarray
    variance: np.ndarray
    weight: np.ndarray  # one over the squared relative error of the variance


def fit_line(
    y: Tensor, missing: Tensor | None = None, gain: float | None = None, floor: float | None = None
) -> Line | None:
    """The line of one picture with photon noise, or ``None`` for any other noise.

    :param missing: samples to leave out.
    :param gain: with ``floor``, what is known already. If either is, there is always a line.
    """
    known = gain is not None or floor is not None
    samples, step = _samples(y, missing)
    if len(samples.squares) < 4 * _FEWEST or not samples.squares.any():
        return Line(gain, float(y.min())) if gain else None
    which = _bin_of(samples.smoothed)
    clear = np.bincount(which, samples.black) < 0.05 * np.bincount(which)
    brightness, squares, smoothed, _ = samples

    expected, scale = _by_bin(squares, which, 0.75) / 1.323, np.ones_like(squares)  # the upper quartile of chi-squared
    for _ in range(3):
        kept = (squares <= _TRIM * expected) / scale
        total = np.bincount(which, kept)
        mean, variance = (np.bincount(which, kept * v) / total for v in (brightness, squares / _KEPT))
        variance = variance.clip(1e-9 * squares.mean())
        bins = _Bins(mean, variance, 1 / (2 * _SAMPLES_A_DEGREE / np.bincount(which) + _MODEL_ERROR**2))
        slope, base = _weighted_line(bins, gain, floor)
        expected = np.maximum(slope * brightness + base, variance[which])
        scale = np.maximum(slope * smoothed + base, variance[which])
    if slope <= 0:
        return None
    heavy_tails = (squares > _TRIM * expected).mean() > _TAIL
    # Rounding to 8 bits and JPEG leave less than one step, unless each step is a photon.
    rounding = bins.variance.max() < 4 * step**2 and slope < step / 4
    if known or (not heavy_tails and not rounding and _rises(bins, clear)):
        return Line(slope, -base / slope)
    return None


def _samples(y: Tensor, missing: Tensor | None) -> tuple[_Samples, float]:
    """What the usable pixels show, and the step between stored values."""
    planes = y.detach().flatten(0, -3)[:, None]
    unusable = (
        torch.zeros_like(planes, dtype=torch.bool) if missing is None else missing.expand_as(y).reshape_as(planes)
    )
    if y.numel() > _PATCHES * _PATCH**2 and min(y.shape[-2:]) >= _PATCH:
        planes, unusable = (t[:, 0].unfold(1, _PATCH, _PATCH).unfold(2, _PATCH, _PATCH) for t in (planes, unusable))
        # Evenly by their peaks, and more densely among the brightest, where the light of a sparse scene is.
        order = planes.amax((-2, -1)).flatten().argsort(descending=True, stable=True).cpu()
        chosen = order[(torch.linspace(0, 1, _PATCHES).square() * (len(order) - 1)).long().unique()]
        planes, unusable = (t[torch.unravel_index(chosen, t.shape[:3])][:, None] for t in (planes, unusable))
    planes, unusable = planes.cpu().float(), unusable.cpu()
    if min(planes.shape[-2:]) < len(_DIFFERENCE):
        return _Samples(*np.empty((4, 0))), 0.0

    def filtered(x: Tensor, taps: np.ndarray) -> Tensor:
        return F.conv2d(x, torch.from_numpy(np.outer(taps, taps).astype(np.float32))[None, None])

    def anywhere(mask: Tensor) -> Tensor:
        return filtered(mask.float(), np.ones_like(_DIFFERENCE)) > 0.5

    bottom, inner = planes.min(), (..., slice(2, -2), slice(2, -2))
    shifted = planes - bottom
    brightness, squares = filtered(shifted, _DIFFERENCE**2), filtered(shifted, _DIFFERENCE).square()
    columns = brightness, squares, gaussian_filter(shifted, 1.5, 4)[inner], shifted[inner] == 0
    # Clipping at white hides the noise, and a constant area has none.
    near_white = gaussian_filter((planes == planes.max()).float(), 3.0, 6)[inner] > _CLIPPED
    constant = (squares <= 1e-12 * brightness**2) & ~((brightness == 0) & _counts_reach_zero(shifted))
    usable = ~(anywhere(unusable | (planes == planes.max())) | near_white | constant)
    found = _Samples(*(column[usable].numpy().astype(float) for column in columns))
    found = found._replace(brightness=found.brightness + float(bottom), smoothed=found.smoothed + float(bottom))
    return found, smallest_step(planes)


def _counts_reach_zero(shifted: Tensor) -> Tensor:
    """Whether the darkest value is scattered among others, as zero counts are, and does not just fill bars."""
    black = shifted == 0
    return (black[..., 1:] != black[..., :-1]).sum() > 0.05 * black.sum()


def _by_bin(values: np.ndarray, which: np.ndarray, share: float) -> np.ndarray:
    """For each value, a quantile of its bin."""
    return np.array([np.quantile(values[which == n], share) for n in range(which.max() + 1)])[which]


def _bin_of(rank: np.ndarray) -> np.ndarray:
    """Bins of brightness, narrower towards the top."""
    edges = [edge for edge in _EDGES[1:-1] if min(edge, 1 - edge) * len(rank) >= _FEWEST]
    return np.unique(np.searchsorted(np.quantile(rank, edges), rank), return_inverse=True)[1]


def _weighted_line(bins: _Bins, gain: float | None = None, floor: float | None = None) -> tuple[float, float]:
    """The slope and the variance at brightness 0, by least relative error, with little weight on stray bins."""
    brightness, variance, weight = bins
    centre, fitted = brightness.min(), variance
    for _ in range(6):
        fitted = np.maximum(fitted, variance / 4)
        w = weight / (1 + weight * np.log(fitted / variance) ** 2 / 9) / fitted**2
        if gain is not None:
            slope, base = gain, np.average(variance - gain * brightness, weights=w)
        elif floor is not None:
            slope = (w * variance * (brightness - floor)).sum() / (w * (brightness - floor) ** 2).sum()
            base = -slope * floor
        else:
            design = np.stack([brightness - centre, np.ones_like(w)], 1) * np.sqrt(w)[:, None]
            size = np.linalg.norm(design, axis=0).clip(1e-300)
            slope, base = np.linalg.lstsq(design / size, variance * np.sqrt(w))[0] / size
            base -= slope * centre
        fitted = slope * brightness + base
    return float(slope), float(base)


def _rises(bins: _Bins, clear: np.ndarray) -> bool:
    """Whether a rising line explains the variances, where a constant does not.

    :param clear: the bins that seldom touch the darkest value. Even noise that was clipped at black falls there too,
        but it levels off in these.
    """
    slope, base = _weighted_line(bins)
    line, logs = (slope * bins.brightness + base).clip(bins.variance.min() / 4), np.log(bins.variance)

    def misfits(chosen: np.ndarray | slice) -> tuple[float, float]:
        weight, mean = bins.weight[chosen], np.average(logs[chosen], weights=bins.weight[chosen])
        return weight @ (logs[chosen] - mean) ** 2, weight @ (logs - np.log(line))[chosen] ** 2

    of_constant, of_line = misfits(slice(None))
    explained = of_constant - of_line > _EVIDENCE and of_line - 2 * len(logs) < _UNEXPLAINED * of_constant
    levels_off = clear.any() and np.subtract(*misfits(clear)) < -_EVIDENCE / 2
    return bool(slope > 0 and line.max() > _RISE * line.min() and explained and not levels_off)
