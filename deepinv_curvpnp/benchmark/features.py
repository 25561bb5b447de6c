"""Each feature through each interface, paired with deepinv's way to do the same."""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import deepinv as dinv
import numpy as np
import torch
import torch.nn.functional as F
from matplotlib.cbook import get_sample_data
from PIL import Image, ImageOps
from torch import Tensor

from ..files.images import write_image
from ..hardware import Precision
from ..models import CUNet
from ..models.engines import EngineName
from ..optim import BlindHQS, CurvPnP, DropoutDeconvolution, DropoutRecipe
from ..physics import Blur, Downsampling, bicubic_kernel, named_kernel
from ..restore import deblur, denoise, estimate_kernel, estimate_noise_model, upscale
from . import peers

#: Something to call, or a command to run.
Work = Callable[[], object] | list[str]
_SIGMA, _PHOTONS, _KERNEL = 0.03, 200, "motion:15,30"
_SHARE = 50  # the dropout method is timed on this fraction of its default steps


class Peer(NamedTuple):
    """deepinv's way to do the same: as it is shipped, and with its network tuned."""

    name: str
    shipped: Work
    tuned: Work | None = None


class Feature(NamedTuple):
    """A row of the speed table. Rows that hold the same ``peer`` share its measurement."""

    name: str
    ours: Work
    peer: Peer | None = None


def features(
    shape: tuple[int, ...], engine: EngineName, precision: Precision, device: torch.device, folder: Path
) -> list[Feature]:
    """The rows for images of this (B, C, H, W) shape."""
    generator = torch.Generator().manual_seed(0)
    x = _photograph(shape).to(device)
    kernel, cubic = named_kernel(_KERNEL).to(device), bicubic_kernel(2).to(device)
    blur = dinv.physics.BlurFFT(shape[1:], kernel, device=device)
    shrink = dinv.physics.Downsampling(shape[1:], cubic, 2, device=device)
    noisy, blurred, small = (
        t + _SIGMA * torch.randn(t.shape, generator=generator).to(t) for t in (x, blur.A(x), shrink.A(x))
    )

    drunet = dinv.models.DRUNet(pretrained=None, device=device).eval()
    gaussian, restoration = (
        CUNet(name, engine=engine, precision=precision, device=device) for name in ("gaussian", "restoration")
    )
    loop = CurvPnP(restoration)
    built = dinv.optim.optim_builder(BlindHQS(), 6, prior=dinv.optim.PnP(restoration), data_fidelity=dinv.optim.L2())
    options: dict[str, Any] = {"precision": precision, "device": device}

    def command(name: str, y: Tensor, *more: str) -> list[str]:
        for number, image in enumerate((255 * y.clamp(0, 1)).round().byte().cpu().numpy()):
            write_image(folder / name / f"{number}.tif", image[None])
        hardware = ["--device", str(device), "--precision", str(precision or "float32").removeprefix("torch.")]
        files = [str(folder / name), "-o", str(folder / f"{name}-out"), "--overwrite", "--quiet"]
        return [sys.executable, "-m", "deepinv_curvpnp", name, *files, *hardware, *more]

    def prox(physics: dinv.physics.LinearPhysics, y: Tensor) -> Work:
        return partial(physics.prox_l2, x, y, 1e3)

    tuned = peers.Tuned(drunet, precision)
    denoiser = Peer("DRUNet", *(partial(network, noisy, _SIGMA) for network in (drunet, tuned)))
    deblurrer = Peer("DPIR", *(partial(peers.dpir, network, blurred, blur, _SIGMA) for network in (drunet, tuned)))
    enlarger = Peer("DPIR", *(partial(peers.dpir, network, small, shrink, _SIGMA) for network in (drunet, tuned)))
    counted, counted_blur = (
        torch.poisson(_PHOTONS * t.relu().cpu(), generator).to(t) / _PHOTONS for t in (x, blur.A(x))
    )
    valid, stock_valid = (kind(kernel, device=device) for kind in (Blur, dinv.physics.Blur))
    recipe = DropoutRecipe()
    cropped = blurred[..., : shape[2] - kernel.shape[2] + 1, : shape[3] - kernel.shape[3] + 1]
    dropout = DropoutDeconvolution(replace(recipe, steps=recipe.steps // _SHARE, draws=1), show_progress_bar=False)
    return [
        Feature("denoise: CUNet", lambda: gaussian(noisy), denoiser),
        Feature("denoise: function", partial(denoise, noisy, **options), denoiser),
        Feature("denoise: fast", partial(denoise, noisy, fast=True, **options), denoiser),
        Feature("denoise: photon noise", partial(denoise, counted, **options), denoiser),
        Feature("denoise: command", command("denoise", noisy)),
        Feature("deblur: CurvPnP", lambda: loop(blurred, blur), deblurrer),
        Feature("deblur: optim_builder", partial(built, blurred, blur), deblurrer),
        Feature("deblur: function", partial(deblur, blurred, kernel, **options), deblurrer),
        Feature("deblur: fast", partial(deblur, blurred, kernel, fast=True, **options), deblurrer),
        Feature("deblur: photon noise", partial(deblur, counted_blur, kernel, **options), deblurrer),
        Feature("deblur: command", command("deblur", blurred, "--kernel", _KERNEL)),
        Feature("estimate_kernel", partial(estimate_kernel, blurred, **options)),
        Feature("estimate_noise_model", partial(estimate_noise_model, counted)),
        Feature("x2: CurvPnP", lambda: loop(small, shrink), enlarger),
        Feature("x2: optim_builder", partial(built, small, shrink), enlarger),
        Feature("x2: function", partial(upscale, small, 2, **options), enlarger),
        Feature("x2: fast", partial(upscale, small, 2, fast=True, **options), enlarger),
        Feature("x2: command", command("upscale", small, "--factor", "2")),
        Feature("prox: valid Blur", prox(valid, cropped), Peer("Blur", prox(stock_valid, cropped))),
        Feature(
            "prox: Downsampling",
            prox(Downsampling(shape[1:], cubic, 2, device), small),
            Peer("Downsampling", prox(shrink, small)),
        ),
        Feature(
            "training step",
            _training(CUNet(precision=precision, device=device), noisy, x),
            Peer("DRUNet", _training(drunet, noisy, x), _training(tuned, noisy, x)),
        ),
        Feature(f"dropout, 1/{_SHARE} of its steps", lambda: dropout(blurred[:1], blur)),
    ]


def _photograph(shape: tuple[int, ...]) -> Tensor:
    """Matplotlib's sample portrait, reduced or mirrored to this shape. How long a loop runs depends on the picture."""
    picture = Image.open(get_sample_data("grace_hopper.jpg", asfileobj=False))
    pixels = np.array(ImageOps.fit(picture, (min(shape[3], picture.width), min(shape[2], picture.height))))
    margins = [(0, side - has) for side, has in zip((*shape[2:], 3), pixels.shape, strict=True)]
    return (
        torch.from_numpy(np.pad(pixels, margins, "symmetric")).permute(2, 0, 1).repeat(shape[0], 1, 1, 1).contiguous()
        / 255
    )


def _training(network: torch.nn.Module, y: Tensor, x: Tensor) -> Work:
    optimiser = torch.optim.Adam(network.parameters(), 1e-6)

    @torch.enable_grad()
    def step() -> None:
        F.l1_loss(network.train()(y, _SIGMA), x).backward()
        optimiser.step()
        network.eval().zero_grad()

    return step
