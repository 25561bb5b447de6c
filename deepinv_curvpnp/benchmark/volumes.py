"""The table of volumes: deconvolution under photon noise, beside Richardson-Lucy."""

from collections.abc import Iterator

import torch
from torch import Tensor

from ..physics import microscope_kernel
from ..physics.convolution import Convolution
from ..physics.filters import gaussian_filter
from ..restore import deblur
from . import peers
from .protocols import raw_psnr
from .setup import Setup
from .table import Row

SUMMARY = (
    "PSNR in dB on a synthetic 32x64x64 stack with photon noise and open borders, at aperture 1.1, 520 nm and voxels "
    "of 0.3 x 0.1 x 0.1 um; Richardson-Lucy is stopped on the truth. The images are not used."
)
_SHAPE, _PEAKS = (32, 64, 64), (20, 200, 2000)
_GROUND = 0.03  # of the peak
_VOXELS_AN_OBJECT = 12000


def specimen(shape: tuple[int, ...], seed: int = 0) -> Tensor:
    """Filaments, and solid and hollow spheres, on a faint ground: a volume of shape (1, 1, D, H, W) in [0, 1]."""
    generator, sides = torch.Generator().manual_seed(seed), torch.tensor(shape)
    lines, spheres = torch.zeros(shape), torch.zeros(shape)
    grid = torch.stack(torch.meshgrid(*map(torch.arange, shape), indexing="ij"), -1)
    for n in range(max(2, lines.numel() // _VOXELS_AN_OBJECT)):
        start, centre = torch.rand(2, 3, generator=generator) * sides
        radius, brightness = torch.rand(2, generator=generator) * torch.tensor([5, 0.5]) + torch.tensor([2, 0.3])
        turns = 0.04 * torch.randn(400, 3, generator=generator).cumsum(0) + torch.randn(3, generator=generator)
        path = (start + (0.25 * turns / turns.norm(dim=1, keepdim=True)).cumsum(0)).round().long()
        lines[path[((path >= 0) & (path < sides)).all(1)].unbind(1)] = brightness
        distance = (grid - centre).norm(dim=-1)
        inside = 1.2 - (distance - radius).abs() if n % 3 == 0 else radius - distance
        spheres = spheres.maximum(brightness * inside.clamp(0, 1))
    scene = 5 * gaussian_filter(lines[None, None], 0.8, 3) + spheres
    return _GROUND + (1 - _GROUND) * scene / scene.max()


def volumes(setup: Setup) -> Iterator[Row]:
    """A specimen that goes on past the stack, through two microscopes at several exposures."""
    for optics in ("confocal", "widefield"):
        kernel = microscope_kernel(1.1, 520, 0.1, 0.3, confocal=optics == "confocal").to(setup.device)
        shape = tuple(n + k - 1 for n, k in zip(_SHAPE, kernel.shape[2:], strict=True))
        camera, scene = Convolution(kernel, shape, padding="valid"), specimen(shape).to(setup.device)
        for peak in _PEAKS:
            if setup.rows in (name := f"{optics}, {peak} photons"):
                torch.manual_seed(0)
                x, y = peak * camera.frame(scene), torch.poisson(peak * camera.forward(scene).relu())
                ours = deblur(y, kernel, value_range="auto", **setup.hardware)
                results = {"input": y, "Richardson-Lucy": peers.best_richardson_lucy(y, camera, x), "deblur": ours}
                scores = {key: raw_psnr(t, x, peak) for key, t in results.items()}
                gain, light = scores["deblur"] - scores["Richardson-Lucy"], 100 * (ours.sum() / x.sum()).item()
                yield {"volume": name} | scores | {"gain": gain, "light, %": light}
