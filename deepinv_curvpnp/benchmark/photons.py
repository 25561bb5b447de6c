"""The tables of photon noise: microscopy, and deblurring beside Richardson-Lucy."""

from collections.abc import Iterator

import deepinv as dinv
import torch
import torch.nn.functional as F
from torch import Tensor

from ..capture.units import luma
from ..optim import CurvPnP
from ..physics import Blur, Downsampling, named_kernel
from ..physics.convolution import Convolution
from ..restore import deblur, denoise, upscale
from . import peers
from .protocols import middle, raw_psnr
from .setup import Setup
from .table import Row

_KERNEL, _VIEW, _PEAKS = "gaussian:1.5", 256, (20, 200, 1000)
_SMALL_VIEW = 108
_POINTS, _SPACING = 36, 24  # beads or stars, one in each cell of a grid


def microscopy(setup: Setup) -> Iterator[Row]:
    """Single frames against the mean of many."""
    rows = []
    for x, y in zip(setup.each(setup.images), setup.captures(), strict=True):
        result = denoise(y, **setup.hardware)
        figures = {"input": raw_psnr(y, x, 1), "PSNR": raw_psnr(result.clamp(0, 1), x, 1)}
        rows.append(figures | {"light kept, %": 100 * (result.sum() / y.sum()).item()})
        yield {setup.name: f"image {len(rows)}"} | rows[-1]
    yield {setup.name: "mean"} | setup.average(rows)


def photon_deblur(setup: Setup) -> Iterator[Row]:
    """The middle of each image in grey, at several exposures."""
    for name, x in setup.image_rows():
        for peak in _PEAKS:
            yield {setup.name: f"{name}, {peak} photons"} | _deblurred(setup, peak * _view(x))[0]


def photon_points(setup: Setup) -> Iterator[Row]:
    """Beads and stars, with the worst error in the light of any one of them."""
    generator, side = torch.Generator().manual_seed(0), round(_POINTS**0.5)
    cells = torch.cartesian_prod(torch.arange(side), torch.arange(side))
    rows, columns = (_SPACING * cells + _SPACING + torch.randint(-4, 5, cells.shape, generator=generator)).T
    light = torch.zeros(1, 1, *[_SPACING * (side + 1)] * 2)
    light[0, 0, rows, columns] = 3000 * 10 ** torch.rand(_POINTS, generator=generator)
    for name, sources in {"beads": Blur(named_kernel("disk:2"), "circular").A(light).relu(), "stars": light}.items():
        if setup.rows in name:
            figures, result, x = _deblurred(setup, (sources + 20).to(setup.device))
            margin = (light.shape[-1] - x.shape[-1]) // 2
            ours, true = (
                F.avg_pool2d(t.cpu() - 20, 11, 1, 5)[0, 0, rows - margin, columns - margin] for t in (result, x)
            )
            yield {"scene": name} | figures | {"worst light error, %": 100 * (ours / true - 1).abs().max().item()}


def photon_dropout(setup: Setup) -> Iterator[Row]:
    """The dropout method beside the others, on small views, since it is slow."""
    for name, x in setup.image_rows():
        figures = _deblurred(setup, _PEAKS[1] * _view(x, _SMALL_VIEW), dropout=True)[0]
        yield {setup.name: name} | {key: figure for key, figure in figures.items() if key != "gain"}


def photon_physics(setup: Setup) -> Iterator[Row]:
    """deepinv's photon noise against even noise of the same power, and enlarging against denoising then bicubic."""
    model, blur = CurvPnP(setup.network("restoration")), Blur(named_kernel(_KERNEL), "circular", device=setup.device)
    shrink = Downsampling(filter="pillow", factor=2, padding="valid", device=setup.device)
    noises = {
        "Poisson 0.01": dinv.physics.PoissonNoise(0.01, clip_positive=True),
        "Poisson 0.05": dinv.physics.PoissonNoise(0.05, clip_positive=True),
        "Poisson-Gaussian 0.01, 0.02": dinv.physics.PoissonGaussianNoise(0.01, 0.02, clip_positive=True),
    }

    def measure(noise: dinv.physics.NoiseModel, x: Tensor) -> dict[str, float]:
        torch.manual_seed(0)
        clean, small, inside = blur.A(x), noise(shrink.A(x)), x[..., 4:-4, 4:-4]
        y = noise(clean)
        even = clean + (y - clean).square().mean().sqrt() * torch.randn_like(y)
        bicubic = F.interpolate(denoise(small, **setup.hardware), scale_factor=2, mode="bicubic")
        deblurred = {"CurvPnP": raw_psnr(model(y, blur), x, 1), "under even noise": raw_psnr(model(even, blur), x, 1)}
        enlarged = {"upscale": upscale(small, 2, **setup.hardware), "denoise, bicubic": bicubic}
        return deblurred | {name: raw_psnr(result, inside, 1) for name, result in enlarged.items()}

    for name, noise in noises.items():
        if setup.rows in name:
            yield {setup.name: name} | setup.average(measure(noise, _view(x)) for x in setup.each(setup.images))


def _view(x: Tensor, side: int = _VIEW) -> Tensor:
    view = middle(luma(x), side)
    return view[..., : view.shape[-2] // 2 * 2, : view.shape[-1] // 2 * 2] / view.max()


def _deblurred(setup: Setup, scene: Tensor, dropout: bool = False) -> tuple[dict[str, float], Tensor, Tensor]:
    """The scores, our result and the truth, for a scene in photons."""
    torch.manual_seed(0)
    kernel = named_kernel(_KERNEL).to(scene)
    camera = Convolution(kernel, scene.shape[-2:], padding="valid")
    x, y = camera.frame(scene), torch.poisson(camera.forward(scene).relu())
    ours = deblur(y, kernel, value_range="auto", **setup.hardware)
    results = {"input": y, "Richardson-Lucy": peers.best_richardson_lucy(y, camera, x), "deblur": ours}
    if dropout:
        results["dropout"] = deblur(y, kernel, method="dropout", value_range="auto", **setup.hardware)
    figures = {name: raw_psnr(result, x, x.max().item()) for name, result in results.items()}
    return figures | {"gain": figures["deblur"] - figures["Richardson-Lucy"]}, ours, x
