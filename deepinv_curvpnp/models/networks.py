"""The trained networks that a restoration uses, by role."""

from copy import copy, deepcopy
from dataclasses import dataclass, field
from functools import cache
from typing import Literal

import torch

from ..hardware import Precision
from .cunet import CUNet
from .fast import FastDenoiser
from .finder import KernelFinder
from .weights import SHIPPED, Location, Source

Role = Literal["gaussian", "photo", "restoration"]


@dataclass(frozen=True, kw_only=True)
class Networks:
    """Every network that a call can use: each a :class:`CUNet`, or the name or path of its weights.

    A network is loaded when it is first needed. If you replace all three, no shipped file is read but the
    ``finder``'s, and that only to estimate a kernel.

    :param gaussian: reads and removes white noise. It also estimates each iterate's error for a denoiser that cannot.
    :param photo: reads the measurement's noise level, and removes correlated noise.
    :param restoration: the denoiser inside the loop.
    :param finder: a :class:`KernelFinder` or its weights.
    :param tile: as for :class:`CUNet`; it applies to all three, and your own modules are left as they were.
    :param precision: likewise.
    :param show_progress_bar: likewise.
    :param fast: denoise with each network's estimator alone.

    >>> own = CUNet(None, size="small")
    >>> networks = Networks(gaussian=own, photo=own, restoration=own)
    >>> networks.get("photo", torch.device("cpu")).denoiser is own.denoiser
    True
    """

    gaussian: CUNet | Source = "gaussian"
    photo: CUNet | Source = "photo"
    restoration: CUNet | Source = "restoration"
    finder: KernelFinder | Location = "finder"
    tile: int | None = 1024
    precision: Precision = None
    show_progress_bar: bool = False
    fast: bool = False
    _loaded: dict[tuple[Role, torch.device], CUNet] = field(default_factory=dict, init=False, repr=False, compare=False)

    def get(self, role: Role, device: torch.device) -> CUNet:
        """The network for a role, on a device."""
        if (role, device) not in self._loaded:
            with torch.inference_mode(False):
                network = copy(_on(device, getattr(self, role)))
            network.tile, network.precision = self.tile, self.precision
            network.show_progress_bar = self.show_progress_bar
            self._loaded[role, device] = network
        return self._loaded[role, device]

    def finder_on(self, device: torch.device) -> KernelFinder:
        """The kernel finder."""
        with torch.inference_mode(False):
            finder = deepcopy(self.finder) if isinstance(self.finder, KernelFinder) else KernelFinder(self.finder)
        finder.precision = self.precision
        return finder.to(device).requires_grad_(False)

    def denoiser(self, role: Role, device: torch.device) -> CUNet | FastDenoiser:
        """What removes noise in that role."""
        network = self.get(role, device)
        return FastDenoiser(network) if self.fast else network


def _on(device: torch.device, source: CUNet | Source) -> CUNet:
    if isinstance(source, CUNet):
        return source if next(source.parameters()).device == device else deepcopy(source).to(device)
    return _shipped(str(source), device) if source in SHIPPED else _frozen(source, device)


def _frozen(source: Source, device: torch.device) -> CUNet:
    return CUNet(source, device=device).requires_grad_(False)


_shipped = cache(_frozen)
