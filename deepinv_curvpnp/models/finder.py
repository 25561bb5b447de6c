"""The two small networks that search for a blur kernel."""

from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..hardware import Precision, reduced_dtype
from .layers import convolution
from .weights import Location, load_finder, write_weights


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = nn.Conv2d(width, width, 3, padding=1), convolution(width, width, 3)
        nn.init.zeros_(self.second.weight)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.second(self.first(features).relu_())


class _SmallUNet(nn.Module):
    """Three scales, on sides that are multiples of 4. It returns features."""

    def __init__(self, inputs: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.head = convolution(inputs, widths[0], 3)
        self.encoders = nn.ModuleList(map(_Residual, widths))
        self.downs = nn.ModuleList(convolution(fine, coarse, 2, stride=2) for fine, coarse in pairwise(widths))
        self.ups = nn.ModuleList(convolution(coarse, 4 * fine) for fine, coarse in pairwise(widths))
        self.decoders = nn.ModuleList(map(_Residual, widths))

    def forward(self, planes: Tensor) -> Tensor:
        skips = [self.encoders[0](self.head(planes[None].contiguous(memory_format=torch.channels_last)))]
        for down, encoder in zip(self.downs, self.encoders[1:], strict=True):
            skips.append(encoder(down(skips[-1])))
        features = self.decoders[-1](skips.pop())
        for up, decoder in zip(reversed(self.ups), reversed(self.decoders[:-1]), strict=True):
            features = decoder(skips.pop() + F.pixel_shuffle(up(features), 2))
        return features


class KernelFinder(nn.Module):
    """The small networks that search for a blur kernel: one restores the scene, and one tidies the kernel's taps.

    :param pretrained: ``"finder"``, the shipped weights; a file from :func:`~deepinv_curvpnp.training.train_finder`; or
        ``None``.
    :param precision: as for :class:`CUNet`.
    """

    def __init__(self, pretrained: Location | None = "finder", precision: Precision = None) -> None:
        super().__init__()
        self.precision = precision
        with torch.random.fork_rng([], enabled=pretrained is not None):  # loading leaves the caller's generator alone
            self._build()
        if pretrained is not None:
            load_finder(self, pretrained)
        self.to(memory_format=torch.channels_last)

    def _build(self) -> None:
        self.scene, self.scene_tail = _SmallUNet(4 * 8, (32, 64, 96)), convolution(32, 4, 3)
        self.trust, self.trust_tail = nn.Conv2d(32, 16, 3, padding=1), convolution(16, 2)
        self.taps, self.taps_tail = _SmallUNet(9, (16, 32, 48)), convolution(16, 5, 3)
        for tail in (self.scene_tail, self.trust_tail, self.taps_tail):
            nn.init.zeros_(tail.weight)

    def restore(self, planes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """From deconvolutions by a kernel that may be wrong, of shape (8, H, W) with sides that are multiples of 8.

        :return: the scene's correction, how far each of its pixels is to be trusted, and a term of the log error.
        """
        with self._autocast(planes):
            features = self.scene(F.pixel_unshuffle(planes, 2))
            correction = self.scene_tail(features)
            judged = self.trust_tail(self.trust(damped(features)).relu_())
        trust, unease = judged[0].float()
        trust = F.interpolate(trust.sigmoid()[None, None], scale_factor=2, mode="bilinear")[0, 0]
        return F.pixel_shuffle(correction.float().contiguous(), 2)[0, 0], trust, unease

    def tidy(self, planes: Tensor) -> Tensor:
        """From fits of the taps, of shape (9, h, w): what to add, three mixing weights, and a term of the log error."""
        height, width = planes.shape[1:]
        with self._autocast(planes):
            outputs = self.taps_tail(self.taps(F.pad(planes, (0, -width % 8, 0, -height % 8))))
        return outputs[0, :, :height, :width].float()

    def save(self, path: Location) -> None:
        """Write a weights file for ``pretrained=``."""
        write_weights(path, self.state_dict(), {"network": "finder"}, torch.float16)

    def _autocast(self, planes: Tensor) -> torch.autocast:
        reduced = reduced_dtype(self.precision, planes.device)
        return torch.autocast(planes.device.type, reduced, reduced is not None)


def damped(x: Tensor) -> Tensor:
    """``x``, with less of its gradient. A kernel's error says far less of the scene than the scene's own does."""
    return x.detach().lerp(x, 0.3) if x.requires_grad else x
