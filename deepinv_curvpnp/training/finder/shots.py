"""Simulated photographs with a known blur: a scene, a shake or a lens, and a camera."""

import io
import math
import random
import string
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage, signal
from torch import Tensor

from ...blur.taps import framed
from ...physics import named_kernel
from ..draws import rounded, smooth
from ..folder import ImageFiles
from ..scenes import grey

_EXTENTS = (7, 95)  # of a shake, in pixels
_SIDES, _KERNELS_A_SIDE = (176, 640), (5, 10)  # of a picture
_NOISE = (0.002, 0.025)
_POINTS = 512  # along a shake's path


class Shot(NamedTuple):
    """A grey picture, and what it came from."""

    y: Tensor
    usable: Tensor  #: Where it is not saturated.
    scene: Tensor
    kernel: Tensor


def random_shot(images: ImageFiles) -> Shot:
    """Drawn from the global generators of Python, NumPy and torch."""
    shaken = _chance(0.86)
    kernel = _random_shake() if shaken else _random_lens()
    side = int(np.clip(max(kernel.shape) * random.uniform(*_KERNELS_A_SIDE), *_SIDES))
    side += max(kernel.shape)
    scene = _writing(side) if _chance(0.08) else _mosaic(images, side)
    if shaken and _chance(0.75):  # any lens's softness stays in the scene: too sharp a result is the worse error
        scene = smooth(scene[None, None], torch.tensor(random.uniform(0.3, 0.8)))[0, 0].clamp(0, 1)
    return _photographed(scene, kernel)


def _random_lens() -> Tensor:
    """Defocus, softness, or no blur."""
    if _chance(0.3):
        return torch.ones(1, 1)
    name = f"disk:{_log_uniform(1.2, 12)}" if _chance(0.55) else f"gaussian:{_log_uniform(0.6, 3.5)}"
    return framed(named_kernel(name)[0, 0], _EXTENTS[1])


def _random_shake() -> Tensor:
    taps = _shake(_log_uniform(*_EXTENTS) if _chance(0.6) else random.uniform(15, _EXTENTS[1]))
    if _chance(0.05):
        taps = signal.convolve2d(taps, named_kernel(f"disk:{random.uniform(1, 3)}")[0, 0].numpy())
    taps = ndimage.gaussian_filter(taps, random.uniform(0.1, 0.45) if _chance(0.8) else random.uniform(0.45, 1.1))
    return framed(torch.from_numpy(taps).float(), max(taps.shape))


def _shake(extent: float) -> np.ndarray:
    """The time spent at each pixel by a random path, from smooth to jittery, that sometimes rests."""
    frequencies = abs(np.fft.fftfreq(4 * _POINTS, 1 / _POINTS))
    spectrum = np.hypot(frequencies, _log_uniform(0.2, 2.5)) ** -random.uniform(1.6, 3.5)
    path = np.fft.ifft(spectrum * (np.random.randn(len(spectrum), 2) @ [1, 1j]))[:_POINTS]
    path = (path.real + 1j * path.imag * random.uniform(0.15, 1.3) * _chance(0.95)) * np.exp(7j * random.random())
    points = np.stack([path.real - path.real.min(), path.imag - path.imag.min()])
    points = points * (extent / points.max()) + 5 + np.random.rand(2, 1)
    dwell = np.exp(ndimage.zoom(np.random.randn(8), _POINTS / 8) * random.uniform(0, 0.7))
    if _chance(0.12):
        dwell[random.choice([0, -1, random.randrange(_POINTS)])] += random.uniform(0.05, 0.6) * dwell.sum()
    rows, columns = ((1 - abs(axis - np.arange(int(extent) + 13)[:, None])).clip(0) for axis in points)
    return (rows * dwell) @ columns.T


def _mosaic(images: ImageFiles, side: int) -> Tensor:
    """As many photographs as fill the square, a few of them enlarged and so a little soft."""
    zoom = random.uniform(1, 1.7) if _chance(0.3) else 1
    scene = torch.empty(2 * [round(side / zoom)])
    top = 0
    while top < len(scene):
        left, height = 0, len(scene) - top
        while left < len(scene):
            tile = grey(images[random.randrange(len(images))][None])[0, 0].rot90(random.randrange(4))
            height, width = min(height, len(tile)), min(len(scene) - left, tile.shape[1])
            row, column = random.randint(0, len(tile) - height), random.randint(0, tile.shape[1] - width)
            scene[top : top + height, left : left + width] = tile[row : row + height, column : column + width]
            left += width
        top += height
    return F.interpolate(scene[None, None], (side, side), mode="bicubic")[0, 0].clamp(0, 1)


def _writing(side: int) -> Tensor:
    """Lines of random letters."""
    page, size, top = Image.new("L", (side, side)), _log_uniform(10, 50), 0.0
    while top < side:
        height = size * _log_uniform(0.7, 1.6)
        words = "".join(random.choices(string.ascii_letters + string.digits + 12 * " ", k=int(2 * side / height)))
        ImageDraw.Draw(page).text((0, top), words, 255, ImageFont.load_default(height), stroke_width=height // 30)
        top += height * random.uniform(1, 1.6)
    ink = torch.from_numpy(
        np.array(page.rotate(random.choice([0, 90, random.uniform(0, 90)]), Image.Resampling.BICUBIC))
    )
    dark, light = random.uniform(0, 0.3), random.uniform(0.6, 1)
    return light + (dark - light) * ink / 255 if _chance(0.75) else dark + (light - dark) * ink / 255


def _photographed(scene: Tensor, kernel: Tensor) -> Shot:
    """With open borders; and by chance at night, through a tone curve, with correlated noise, and as a JPEG."""
    night = _chance(0.25)
    gamma = random.uniform(1.2, 2.4) if _chance(0.7 if night else 0.25) else 1.0
    light = scene ** (gamma * _log_uniform(0.7, 1.5))
    light = _at_night(light) if night else light
    blurred = _blurred(light, kernel).clamp_min(0) ** (1 / gamma)
    if night and _chance(0.5):  # a camera bends its highlights towards white
        blurred = blurred / (1 + blurred**4) ** 0.25
    side, (top, left) = min(blurred.shape), (length // 2 for length in kernel.shape)
    blurred, scene = blurred[:side, :side], light[top : top + side, left : left + side] ** (1 / gamma)
    noise = torch.randn_like(blurred)
    if _chance(0.3):
        noise = smooth(noise[None, None], torch.tensor(random.uniform(0.3, 0.9)))[0, 0]
    y = rounded((blurred + _log_uniform(*_NOISE) / noise.std() * noise).clamp(0, 1))
    if _chance(0.3):
        file = io.BytesIO()
        Image.fromarray((255 * y).round().byte().numpy()).save(file, "JPEG", quality=random.randint(70, 97))
        y = torch.from_numpy(np.array(Image.open(file))) / 255
    return Shot(y, y < 0.99, scene, kernel)


def _blurred(light: Tensor, kernel: Tensor) -> Tensor:
    """By chance the kernel turns and grows across the picture, as under a camera that rolls."""
    blurred = torch.from_numpy(signal.fftconvolve(light, kernel, "valid"))
    if min(kernel.shape) < 5 or not _chance(0.15):
        return blurred
    warp, centre = np.eye(2) + 0.08 * np.random.randn(2, 2), np.array(kernel.shape) // 2
    warps = (
        ndimage.affine_transform(kernel, one, centre - one @ centre, order=1) for one in (warp, 2 * np.eye(2) - warp)
    )
    first, last = (torch.from_numpy(signal.fftconvolve(light, taps / taps.sum(), "valid")) for taps in warps)
    across = torch.linspace(-1, 1, blurred.shape[1])
    return blurred.lerp(first, across.relu()).lerp(last, (-across).relu())


def _at_night(light: Tensor) -> Tensor:
    """Darker, with its brightest parts and some lamps above white."""
    peaks = _log_uniform(4, 100) * (3 * torch.rand_like(light)).exp()
    lamps = (torch.rand_like(light) < _log_uniform(2e-5, 6e-4)) * peaks
    lamps = smooth(lamps[None, None], torch.tensor(random.uniform(0.7, 2.5)))[0, 0].relu() * _chance(0.75)
    light = light / light.max().clamp_min(1e-3)
    glow = _log_uniform(1.5, 25) * (light - 0.8).relu() * _chance(0.5)
    return light ** _log_uniform(1, 2.5) * _log_uniform(0.1, 1) + glow + lamps


def _chance(probability: float) -> bool:
    return random.random() < probability


def _log_uniform(low: float, high: float) -> float:
    return math.exp(random.uniform(math.log(low), math.log(high)))
