"""The U-Net with level-dependent dropout."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .recipes import DropoutRecipe

_OFFSETS = 1 << 20


class DropoutUNet(nn.Module):
    """Dropout is always on, and is drawn from ``generator``, which lives on the CPU."""

    def __init__(self, inputs: int, outputs: int, recipe: DropoutRecipe, generator: torch.Generator) -> None:
        super().__init__()
        self.recipe, self.generator = recipe, generator
        self._masks: dict[int, Tensor] = {}
        down, up, *last = recipe.widths

        def blocks(*widths: int) -> nn.ModuleList:
            return nn.ModuleList(nn.Conv2d(a, b, 3, padding=1) for a, b in pairwise(widths))

        with torch.random.fork_rng(devices=[]), torch.device("cpu"):
            torch.default_generator.set_state(generator.get_state())
            self.head = nn.Conv2d(inputs, down, 3, padding=1)
            self.encoder = blocks(*[down] * (recipe.levels + 1))
            below = [down] + [up] * (recipe.levels - 2)
            self.decoder = nn.ModuleList(blocks(width + down, up, up) for width in below[:-1])
            self.decoder.append(blocks(below[-1] + (inputs if recipe.published else down), *last))
            self.tail = nn.Conv2d(last[-1], outputs, 3, padding=1)
            generator.set_state(torch.default_generator.get_state())
        self.to(memory_format=torch.channels_last)

    def forward(self, u: Tensor) -> Tensor:
        published = self.recipe.published

        def block(layer: nn.Module, features: Tensor, level: int) -> Tensor:
            return F.leaky_relu_(layer(self._drop(features, level)), 0.01 if published else 0.1)

        u = u.contiguous(memory_format=torch.channels_last)
        features, skips = block(self.head, u, 0) if published else F.leaky_relu_(self.head(4 * u - 2), 0.1), []
        for level, layer in enumerate(self.encoder):
            entering = F.max_pool2d(features, 2, ceil_mode=True) if level else u
            features = block(layer, entering if level else features, level)
            skips.append(entering if published else features)
        for level, layers in zip(reversed(range(len(self.decoder))), self.decoder, strict=True):
            height, width = skips[level].shape[-2:]
            enlarged = F.interpolate(features, scale_factor=2, mode="bilinear")[..., :height, :width]
            features = torch.cat([enlarged, skips[level]], 1)
            for layer in layers.children():
                features = block(layer, features, level)
        return self.tail(self._drop(features, 0)).sigmoid() if published else 0.5 + self.tail(features) / 4

    def _drop(self, x: Tensor, level: int) -> Tensor:
        """Each mask is a random stretch of one long draw, since new random numbers cost more than the convolution."""
        if len(self._masks.get(level, ())) < x.numel() + _OFFSETS:
            keep = 1 - self.recipe.dropout * (level + 1)
            draw = torch.rand(x.numel() + _OFFSETS, generator=self.generator, device="cpu")
            self._masks[level] = (draw < keep).to(x) / keep
        offset = int(torch.randint(_OFFSETS, (), generator=self.generator, device="cpu"))
        batch, channels, height, width = x.shape
        return x * self._masks[level][offset : offset + x.numel()].view(batch, height, width, channels).permute(
            0, 3, 1, 2
        )
