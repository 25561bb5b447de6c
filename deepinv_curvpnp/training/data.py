"""Clean training crops."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..capture.units import luma, to_unit
from ..checks import check_image
from ..optim.symmetry import turn
from .draws import log_uniform, smooth, sometimes, uniform
from .folder import ImageFiles

#: How many of an image's pixels make one of a crop's. Reduced copies hide a photograph's own noise and compression.
ZOOMS = (1.0, 1.0, 1.25, 1.6)


class Crops(torch.utils.data.Dataset[dict[str, Tensor]]):
    """Random crops, turned and sometimes resized. Crop number ``i`` depends on ``i`` and the seed alone.

    :param images: an :class:`ImageFiles`, or any dataset of (C, H, W) tensors on [0, 1], bare or under the key ``"x"``.
    :param among: the indices of the images to use, by default all.
    :param zooms: a crop is cut this many times its size, by one of these factors. Below 1 it is enlarged.
    """

    def __init__(
        self,
        images: Any,
        patch: int,
        channels: int = 3,
        seed: int = 0,
        among: Sequence[int] | None = None,
        zooms: Sequence[float] = ZOOMS,
    ) -> None:
        self.images, self.patch, self.channels, self.seed, self.zooms = images, patch, channels, seed, zooms
        self.among = np.arange(len(images)) if among is None else np.array(among)
        areas = np.array(images.areas)[self.among] if isinstance(images, ImageFiles) else np.ones(len(self.among))
        self._ends = np.minimum(areas, 4 * np.median(areas)).cumsum()  # a few huge images do not crowd out the rest
        self._skipped: set[int] = set()

    def __len__(self) -> int:
        return 2**62

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        rng = np.random.default_rng([self.seed, index])
        while len(self._skipped) < len(self.among):
            choice = int(self.among[np.searchsorted(self._ends, rng.uniform(0, self._ends[-1]))])
            if choice not in self._skipped:
                try:
                    return {"x": self._crop(choice, rng)}
                except ValueError as error:
                    warnings.warn(f"Skipping {error}", stacklevel=2)
                    self._skipped.add(choice)
        raise ValueError("None of the images can be used.")

    def _crop(self, choice: int, rng: np.random.Generator) -> Tensor:
        if isinstance(self.images, ImageFiles):
            image, span = self.images.stored(choice)
        else:
            image, span = clean_image(self.images, choice), (0.0, 1.0)
        channels, height, width = image.shape
        if min(height, width) < self.patch:
            raise ValueError(f"image {choice}: it is {height}x{width}, and {self.patch} pixels a side are needed.")
        side = min(round(self.patch * rng.choice(self.zooms)), height, width)
        top, left = rng.integers(height - side + 1), rng.integers(width - side + 1)
        kept = slice(None) if channels == self.channels else slice(first := rng.integers(channels), first + 1)
        crop = to_unit(image[None, kept, top : top + side, left : left + side], span)
        if side != self.patch:
            crop = F.interpolate(crop, self.patch, mode="bicubic", antialias=True).clamp_(crop.min(), crop.max())
        return turn(crop, int(rng.integers(8)))[0].expand(self.channels, -1, -1)


def clean_image(dataset: Any, index: int) -> Tensor:
    """The checked ground truth of a sample in any of deepinv's forms, as (C, H, W)."""
    sample = dataset[index]
    image = sample["x"] if isinstance(sample, dict) else sample[0] if isinstance(sample, tuple | list) else sample
    if not isinstance(image, Tensor):
        raise TypeError(f"The dataset gives {type(image).__name__}, not tensors: give it transform=ToTensor().")
    check_image(image[None], f"image {index}:")
    return image


def augment(x: Tensor, soft: float) -> Tensor:
    """Vary the colours and tone of a batch, turn some of it grey, and blur the share ``soft`` of it."""
    order = torch.rand(*x.shape[:2], 1, 1, device=x.device).argsort(1)
    x = sometimes(0.2, x.gather(1, order.expand_as(x)), x).clamp(0, 1)
    x = sometimes(0.4, (x ** log_uniform(x, 0.7, 1.4) * uniform(x, 0.75, 1.05)).clamp_max(1), x)
    if x.shape[1] == 3:
        x = sometimes(0.18, luma(x), x)
    return sometimes(soft, smooth(x, log_uniform(x, 0.4, 2.0)).clamp(0, 1), x)
