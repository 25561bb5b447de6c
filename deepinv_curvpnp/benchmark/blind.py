"""The tables of deblurring with no kernel."""

import io
import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ..files.kernels import read_kernel
from ..physics import as_kernel, named_kernel
from ..physics.convolution import Convolution
from ..restore import deblur, denoise
from . import peers
from .protocols import Case, aligned_psnr, middle, scores, stored
from .setup import Figures, Setup
from .table import Row

_LEVIN_KERNELS, _LEVIN_BORDER = 8, 15
_SHAKEN_VIEW, _MILD_VIEW = 640, 384  # pixels a side, at most, of the middle of a photograph
_MILD = ("disk:3", "disk:8", "gaussian:1", "gaussian:3")


def levin(setup: Setup) -> Iterator[Row]:
    """Real captures, eight of each sharp image, by the kernels ``kernel1.npy`` to ``kernel8.npy``."""
    if setup.noisy is None or len(setup.noisy) != _LEVIN_KERNELS * len(setup.images):
        raise ValueError(f"This table needs {_LEVIN_KERNELS} blurred captures of each image.")
    sharp, found = list(setup.each(setup.images)), dict[str, list[tuple[float, float]]]()
    for index, y in enumerate(setup.each(setup.noisy)):
        kernel = Case(0, f"kernel{index % _LEVIN_KERNELS + 1}").filter(setup.kernels)
        methods: dict[str, Callable[[], Tensor]] = {
            "input": y.clone,
            "deblur": partial(deblur, y, **setup.hardware),
            "deblur, fast": partial(deblur, y, fast=True, **setup.hardware),
            "deblur, true kernel": partial(deblur, y, kernel, **setup.hardware),
            **peers.blind_methods(y, kernel.shape[-1]),
        }
        for name in (name for name in methods if setup.rows in name):
            began, result = time.perf_counter(), methods[name]()
            seconds, x = time.perf_counter() - began, sharp[index // _LEVIN_KERNELS]
            found.setdefault(name, []).append((aligned_psnr(result, x, _LEVIN_BORDER), seconds))
    for name, pairs in found.items():
        ratios, times = np.array(pairs).T
        yield {setup.name: name, "mean": ratios.mean(), "worst": ratios.min(), "seconds": times.mean()}


def shaken(setup: Setup) -> Iterator[Row]:
    """Each kernel file in the folder on each image, with 1% noise."""
    if setup.kernels is None or not setup.kernels.is_dir():
        raise FileNotFoundError("This table needs a folder of kernels.")
    for path in sorted(setup.kernels.iterdir()):
        if setup.rows in path.stem:
            kernel = as_kernel(read_kernel(path))
            yield _compared(
                setup,
                f"{path.stem}, {kernel.shape[-1]} px",
                kernel,
                _SHAKEN_VIEW,
                lambda y: stored(Case(2.55).noisy(y)),
            )


def mild(setup: Setup) -> Iterator[Row]:
    """Defocus and lens softness, saved as JPEG."""
    for name in _MILD:
        if setup.rows in name:
            yield _compared(setup, name, named_kernel(name), _MILD_VIEW, _jpeg)


def sharp(setup: Setup) -> Iterator[Row]:
    """Sharp pictures must come back as ``denoise`` gives them."""
    found = []
    for x in setup.each(setup.images):
        result, expected = (function(x, **setup.hardware) for function in (deblur, denoise))
        found.append(np.inf if result.equal(expected) else scores(result, expected)["psnr"])
    worst = "none differs" if np.isinf(min(found)) else min(found)
    yield {setup.name: "sharp", "pictures": str(len(found)), "sharpened": str(np.isfinite(found).sum()), "worst": worst}


def _compared(setup: Setup, name: str, kernel: Tensor, view: int, capture: Callable[[Tensor], Tensor]) -> Row:
    def measure(scene: Tensor) -> Figures:
        scene = middle(scene, view)
        camera = Convolution(kernel.to(scene), scene.shape[-2:], padding="valid")
        x, y = camera.frame(scene), capture(camera.forward(scene))
        results = {
            "input": y,
            "deblur": deblur(y, **setup.hardware),
            "true kernel": deblur(y, kernel, **setup.hardware),
        }
        return {
            key: aligned_psnr(result, x, max(_LEVIN_BORDER, kernel.shape[-1] // 2)) for key, result in results.items()
        }

    figures = [measure(x) for x in setup.each(setup.images)]
    gaps, gains = ([one["deblur"] - one[other] for one in figures] for other in ("true kernel", "input"))
    return {setup.name: name} | setup.average(figures) | {"largest gap": -min(gaps), "least gain": min(gains)}


def _jpeg(y: Tensor) -> Tensor:
    file = io.BytesIO()
    Image.fromarray((255 * stored(y)[0]).round().byte().permute(1, 2, 0).squeeze(2).cpu().numpy()).save(
        file, "JPEG", quality=92
    )
    return torch.from_numpy(np.atleast_3d(np.array(Image.open(file)))).permute(2, 0, 1)[None].to(y) / 255
