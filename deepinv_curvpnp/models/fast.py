"""C-UNet's estimator alone, as a denoiser."""

from collections.abc import Callable

import torch
from torch import Tensor

from ..tiling import windows
from .cunet import CUNet
from .levels import FlatRegions
from .unet import STRIDE

_HALO = 32


class FastDenoiser(torch.nn.Module):
    """The pre-denoised image of a C-UNet, at about 1/18 of its cost.

    It takes no level, and removes the noise that it sees. Asked for less, it blends the input back in.
    """

    def __init__(self, network: CUNet) -> None:
        super().__init__()
        self.network, self.loop_constants = network, network.loop_constants

    def forward(self, x: Tensor, sigma: Tensor | None = None) -> Tensor:
        """Denoise ``x``."""
        return self.denoise_adaptively(x, lambda level: level if sigma is None else sigma)[0]

    def denoise_adaptively(
        self, x: Tensor, rule: Callable[[Tensor], Tensor], local: bool = False
    ) -> tuple[Tensor, Tensor]:
        """As :meth:`CUNet.denoise_adaptively`."""
        tiles = windows(x.shape, self.network.tile or max(x.shape[-2:]), _HALO, STRIDE)
        if len(tiles) == 1:
            levels, clean = self.network.analyse(x)
        else:
            levels, clean = torch.empty_like(x[:, :1]), torch.empty_like(x)
            for outer, inner, core in tiles:
                levels[core], clean[core] = (part[inner] for part in self.network.analyse(x[outer]))
        flats = FlatRegions(x)
        level = flats.local_level(levels) if local else flats.overall_level(levels)
        return torch.lerp(x, clean.to(x.dtype), (rule(level) / level).clamp_max(1).to(x.dtype)), level
