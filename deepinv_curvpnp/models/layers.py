"""The layers of C-UNet."""

import torch
from torch import Tensor, nn


def convolution(inputs: int, outputs: int, size: int = 1, stride: int = 1, groups: int = 1) -> nn.Conv2d:
    """A convolution without bias that divides the image's size by ``stride``."""
    return nn.Conv2d(inputs, outputs, size, stride, (size - 1) // 2, groups=groups, bias=False)


class Block(nn.Module):
    """A ConvNeXt block with ReLU and no normalisation."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.depthwise = convolution(width, width, 7, groups=width)
        self.expand = convolution(width, 4 * width)
        self.project = convolution(4 * width, width)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.project(self.expand(self.depthwise(features)).relu_())


class CSAM(nn.Module):
    """The curvature supervised attention module. It returns the gated features and its own estimate of the image."""

    def __init__(self, width: int, channels: int) -> None:
        super().__init__()
        self.features = convolution(width, width)
        self.image = convolution(width, channels)
        self.image_gate = convolution(channels, width)
        self.curvature_gate = convolution(channels, width)
        self.mix = convolution(2 * width, width)

    def forward(self, features: Tensor, x: Tensor, curvature: Tensor) -> tuple[Tensor, Tensor]:
        image = x + self.image(features)
        gates = torch.cat([self.image_gate(image), self.curvature_gate(curvature)], 1).sigmoid_()
        return torch.addcmul(features, self.features(features), self.mix(gates)), image
