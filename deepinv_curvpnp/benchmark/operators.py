"""The table by operator: the blind default, beside each network told the level."""

import time
import warnings
from collections.abc import Callable, Iterator

import deepinv as dinv
import torch
from torch import Tensor

from ..capture.units import luma
from ..models import Networks
from ..noise.any_operator import estimate_levels
from ..optim import CurvPnP
from ..physics import named_kernel
from ..physics.linear import LinearOperator
from .protocols import middle, raw_psnr
from .setup import Figures, Setup
from .table import Row

SUMMARY = (
    "PSNR in dB on 128 px views. Blind is CurvPnP(); the other columns are told the level. DPIR is deepinv's, on the "
    "gaussian weights, whose start leaves a mask's holes black. "
    "The last column is the CPU time of finding the level, over that of the told default."
)
_VIEW, _LEVELS = 128, (0.01, 0.05)
_Problem = tuple[Tensor, dinv.physics.LinearPhysics]


def _mri(x: Tensor) -> _Problem:
    size = (2, *x.shape[-2:])
    rows, columns = (torch.linspace(-1, 1, side).to(x) for side in size[1:])
    phase = 2 * rows[:, None] + columns.square()
    masks = dinv.physics.generator.GaussianMaskGenerator(size, acceleration=4, rng=torch.Generator().manual_seed(0))
    return luma(x) * torch.stack([phase.cos(), phase.sin()]), dinv.physics.MRI(masks.step()["mask"], size)


def _space_varying(x: Tensor) -> _Problem:
    filters = torch.stack([named_kernel("gaussian:1"), named_kernel("disk:4")], 2)
    ramp = torch.linspace(0, 1, x.shape[-1]).expand(1, 1, *x.shape[-2:])
    return x, dinv.physics.SpaceVaryingBlur(filters, torch.stack([ramp, 1 - ramp], 2), padding="circular")


def _stack(x: Tensor) -> _Problem:
    blur = dinv.physics.Blur(named_kernel("gaussian:2"), padding="circular")
    return x, dinv.physics.stack(dinv.physics.Inpainting(x.shape[1:], 0.2), blur)


_PROBLEMS: dict[str, Callable[[Tensor], _Problem]] = {
    "inpainting, 40% seen": lambda x: (x, dinv.physics.Inpainting(x.shape[1:], 0.4)),
    "demosaicing": lambda x: (x.expand(-1, 3, -1, -1), dinv.physics.Demosaicing((3, *x.shape[2:]))),
    "MRI x4": _mri,
    "CT, 45 angles": lambda x: (luma(x), dinv.physics.Tomography(45, x.shape[-1], normalize=True, device=x.device)),
    "single-pixel camera, 25%": lambda x: (
        luma(x),
        dinv.physics.SinglePixelCamera(x.shape[-1] ** 2 // 4, (1, *x.shape[2:])),
    ),
    "space-varying blur": _space_varying,
    "stack of a mask and a blur": _stack,
}


def operators(setup: Setup) -> Iterator[Row]:
    """Each operator at a weak and a strong level."""
    gaussian, restoration = setup.network("gaussian"), setup.network("restoration")
    default = CurvPnP(networks=Networks(restoration=restoration, precision=setup.precision))

    def measure(problem: Callable[[Tensor], _Problem], sigma: float, image: Tensor) -> Figures:
        torch.manual_seed(0)
        x, physics = problem(_view(image))
        for part in getattr(physics, "physics_list", [physics]):
            part.noise_model = dinv.physics.GaussianNoise(sigma)
        y, began = physics.to(x.device)(x), time.process_time()
        found, estimated = estimate_levels(LinearOperator(physics, y)).mean().item(), time.process_time()
        told, ended = default(y, physics, sigma=sigma), time.process_time()
        results = {"blind": default(y, physics), "told": told}
        results |= {"restoration": CurvPnP(restoration, sigma=sigma)(y, physics)}
        results |= {"gaussian": CurvPnP(gaussian, sigma=sigma)(y, physics)}
        with warnings.catch_warnings(action="ignore"):  # of gradients through a stack, which are not taken
            results |= {"DPIR": dinv.optim.DPIR(sigma, gaussian)(y, physics)}
        scores = {name: raw_psnr(result, x) for name, result in results.items()}
        return scores | {
            "level found / true": found / sigma,
            "its time, %": 100 * (estimated - began) / (ended - estimated),
        }

    for operator, problem in _PROBLEMS.items():
        for sigma in _LEVELS:
            if setup.rows in (name := f"{operator}, noise {sigma}"):
                yield {setup.name: name} | setup.average(measure(problem, sigma, x) for x in setup.each(setup.images))


def _view(x: Tensor) -> Tensor:
    """The middle square, whose side is a power of two."""
    return middle(x, min(_VIEW, 1 << min(x.shape[-2:]).bit_length() - 1))
