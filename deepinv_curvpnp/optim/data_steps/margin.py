"""Noise for what was never measured. The networks expect even noise, and the scene beyond the frame has none."""

import torch
from torch import Tensor

from ...physics.convolution import Convolution, extend


class MarginNoise:
    """Seeded: the same for every image and on every device, and another at each iteration."""

    def __init__(self) -> None:
        self._draws: dict[tuple[int, ...], Tensor] = {}

    def __call__(
        self, part: Convolution, seen: Tensor, level: Tensor, dither: Tensor | None, k: int, channels: int
    ) -> Tensor:
        """White noise on the operator's grid, at ``level`` wherever ``seen`` is 0 and beyond it.

        :param dither: the level of more noise, everywhere.
        """
        if part.grid not in self._draws:
            draw = torch.randn(1, channels, *part.grid, generator=torch.Generator().manual_seed(0), device="cpu")
            self._draws[part.grid] = draw.to(level)
        level = (1 - extend(seen, part.grid)) * level
        noise = self._draws[part.grid].roll((37 * k, 53 * k), (-2, -1))
        return (level if dither is None else level.hypot(dither)) * noise
