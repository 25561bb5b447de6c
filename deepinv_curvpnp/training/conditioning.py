"""Starting weights, and fixed gains between what the optimiser sees and what the network uses.

C-UNet has no normalisation, and its inputs differ in size by orders: curvature is tiny, and an image's brightness
dwarfs its noise. The gains even that out. They are folded into the weights that are saved.
"""

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrize import register_parametrization

from ..models import CUNet

_BRIGHTNESS_DAMPING = 0.8
#: The gain of a layer, by the end of its name, and the spread that its parameter starts with.
_GAINS = {"tail": (0.1, 0.003), "image": (0.1, 0.01), "image_gate": (4.0, 0.25), "curvature_gate": (100.0, 0.25)}
#: The starting spread of each matrix, over the square root of its inputs. These are the layers that Muon trains.
_MATRICES = {"expand": 1.0, "project": 0.16, "features": 1.0, "mix": 0.14, "downs": 1.0, "ups": 0.7}


class _Gain(nn.Module):
    gain: Tensor
    damping: Tensor | None

    def __init__(self, gain: Tensor, damping: Tensor | None) -> None:
        super().__init__()
        self.register_buffer("gain", gain, persistent=False)
        self.register_buffer("damping", damping, persistent=False)

    def forward(self, parameter: Tensor) -> Tensor:
        if self.damping is None:
            return self.gain * parameter
        return self.gain * (parameter - self.damping * parameter.mean((2, 3), keepdim=True))

    def right_inverse(self, weight: Tensor) -> Tensor:
        if self.damping is None:
            return weight / self.gain
        return (weight + self.damping / (1 - self.damping) * weight.mean((2, 3), keepdim=True)) / self.gain


@torch.no_grad()
def condition(network: CUNet, fresh: bool) -> list[Tensor]:
    """Install the gains in a network on the CPU, draw new weights if ``fresh``, and return the matrices for Muon."""
    matrices: list[Tensor] = []
    for name, layer in _convolutions(network).items():
        kind, weight = name.rstrip(".0123456789").rpartition(".")[2], layer.weight
        if kind in _MATRICES:
            matrices.append(weight)
            if fresh:
                weight.normal_(std=_MATRICES[kind] / (len(weight) if kind == "ups" else weight[0].numel()) ** 0.5)
            continue
        gain, damping, start = _plan(kind, weight, network.channels)
        if fresh:
            weight.copy_(_Gain(gain, damping)(start))
        register_parametrization(layer, "weight", _Gain(gain, damping))
    return matrices


def folded_weights(network: CUNet) -> dict[str, Tensor]:
    """The state dict of the same network without gains."""
    return {f"{name}.weight": layer.weight.detach() for name, layer in _convolutions(network).items()}


def _plan(kind: str, weight: Tensor, channels: int) -> tuple[Tensor, Tensor | None, Tensor]:
    """The gain, the damping of the kernel's mean, and a starting parameter."""
    noise = torch.randn(weight.shape)
    if kind == "head":  # its inputs are the image and, in the denoiser, the level and the curvature
        gain = torch.tensor([4.0] * channels + [1.0] + [20.0] * channels)[: weight.shape[1], None, None]
        return gain, _BRIGHTNESS_DAMPING * (torch.arange(len(gain)) < channels)[:, None, None], noise / 6
    if kind == "depthwise":
        axis = torch.arange(-3.0, 4)
        distance = axis[:, None].hypot(axis)
        gain = 0.18 + 0.82 * (-distance / 1.4).exp()
        return gain, None, 0.45 * gain * noise + 0.5 * (distance == 0)
    return torch.tensor(_GAINS[kind][0]), None, _GAINS[kind][1] * noise


def _convolutions(network: CUNet) -> dict[str, nn.Conv2d | nn.ConvTranspose2d]:
    return {name: layer for name, layer in network.named_modules() if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d)}
