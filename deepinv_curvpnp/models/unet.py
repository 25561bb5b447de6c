"""The U-Net that both subnetworks of C-UNet are made of."""

from dataclasses import dataclass
from itertools import pairwise

from torch import Tensor, nn

from .engines import Engine
from .layers import CSAM, Block, convolution

#: A U-Net takes sides that are multiples of this.
STRIDE = 8


@dataclass(frozen=True)
class Layout:
    """The channels and the number of blocks at each of a U-Net's four scales, finest first."""

    widths: tuple[int, ...]
    depths: tuple[int, ...]

    def __post_init__(self) -> None:
        for name in ("widths", "depths"):
            values = tuple(getattr(self, name))
            if len(values) != 4 or not all(isinstance(value, int) and value > 0 for value in values):
                raise ValueError(f"{name} must be four positive integers, not {values}.")
            object.__setattr__(self, name, values)


#: The layouts of the estimator and of the denoiser, by name.
SIZES = {
    "small": (Layout((16, 16, 32, 32), (1, 1, 1, 1)), Layout((24, 48, 64, 96), (1, 1, 1, 1))),
    "shipped": (Layout((16, 32, 64, 128), (1, 1, 2, 2)), Layout((64, 128, 192, 256), (2, 3, 4, 3))),
    "paper": (Layout((96, 192, 384, 768), (2, 2, 2, 2)), Layout((96, 192, 384, 768), (4, 4, 4, 4))),
}


class UNet(nn.Module):
    """Four scales of ConvNeXt blocks with added skips; with ``attention``, a CSAM on the finest skip."""

    def __init__(self, inputs: int, outputs: int, layout: Layout, attention: bool = False) -> None:
        super().__init__()
        self.layout, widths = layout, layout.widths

        def stage(scale: int) -> nn.ModuleList:
            return nn.ModuleList(Block(widths[scale]) for _ in range(layout.depths[scale]))

        self.head = convolution(inputs, widths[0], 3)
        self.encoders = nn.ModuleList(map(stage, range(3)))
        self.downs = nn.ModuleList(convolution(fine, coarse, 2, stride=2) for fine, coarse in pairwise(widths))
        self.body = stage(3)
        self.ups = nn.ModuleList(
            nn.ConvTranspose2d(coarse, fine, 2, 2, bias=False) for fine, coarse in pairwise(widths)
        )
        self.decoders = nn.ModuleList(map(stage, range(3)))
        self.tail = convolution(widths[0], outputs, 3)
        self.attention = CSAM(widths[0], outputs) if attention else None

    def forward(self, engine: Engine, inputs: Tensor, *guides: Tensor) -> tuple[Tensor, ...]:
        """Return the output and, with attention, the CSAM's image. ``guides`` are the image and its curvature."""

        def run(stage: nn.Module, features: Tensor) -> Tensor:
            for block in stage.children():
                assert isinstance(block, Block)
                features = engine.block(block, features)
            return features

        skips: list[Tensor] = []
        extras: list[Tensor] = []
        features = engine.enter(self.head, inputs)
        for encoder, down in zip(self.encoders, self.downs, strict=True):
            skips.append(run(encoder, features))
            features = engine.convolve(down, skips[-1])
        features = run(self.body, features)
        if self.attention is not None:
            skips[0], *extras = engine.attend(self.attention, skips[0], *guides)
        for up, decoder in zip(reversed(self.ups), reversed(self.decoders), strict=True):
            features = run(decoder, engine.merge(up, features, skips.pop()))
        return engine.convolve(self.tail, features), *extras
