"""What the quality tables run on."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

import deepinv as dinv
import torch
from torch import Tensor
from tqdm.auto import tqdm

from ..hardware import Precision
from ..models import CUNet
from ..training.data import clean_image
from .protocols import Case

Figures = dict[str, float]


@dataclass
class Setup:
    """What the quality tables run on."""

    images: Any  #: A dataset of clean images, such as :class:`~deepinv_curvpnp.training.ImageFiles` or deepinv's.
    name: str  #: Of the set. Published figures are shown for those known by it, such as ``cbsd68``.
    kernels: Path | None = None  #: A folder with ``levin_N.npy`` and ``usrnet_N.npy``.
    noisy: Any = None  #: Noisy captures of the images, in the same order.
    drunet: Path | None = None  #: DRUNet's colour weights. Without them the peers are left out.
    rows: str = ""  #: Only the rows whose name contains this.
    precision: Precision = None
    device: torch.device | str = "cpu"
    progress: bool = False

    @property
    def hardware(self) -> dict[str, Any]:
        """As keywords."""
        return {"precision": self.precision, "device": self.device}

    def network(self, name: str) -> CUNet:
        """Shipped weights, on the hardware."""
        return CUNet(name, tile=1024, **self.hardware)

    @cached_property
    def peer(self) -> torch.nn.Module | None:
        """DRUNet, if its weights were given."""
        if self.drunet is None:
            return None
        network = dinv.models.DRUNet(pretrained=None, device=self.device).eval()
        network.load_state_dict(torch.load(self.drunet, map_location=self.device, weights_only=True))
        return network

    def each(self, images: Any) -> Iterator[Tensor]:
        """Each image as a batch of one."""
        for index in tqdm(range(len(images)), leave=False, disable=not self.progress):
            yield clean_image(images, index)[None].to(self.device)

    def image_rows(self) -> Iterator[tuple[str, Tensor]]:
        """For tables with a row an image: each chosen row's name and image."""
        for number, x in enumerate(self.each(self.images), 1):
            if self.rows in (name := f"image {number}"):
                yield name, x

    def mean(self, case: Case, measure: Callable[[Tensor, Tensor, Any], Figures]) -> Figures:
        """The mean of a measure over the images, under a case's degradation."""
        return self.average(measure(*case.problem(x, self.kernels)) for x in self.each(self.images))

    def captures(self) -> Iterator[Tensor]:
        """The noisy capture of each image."""
        if self.noisy is None or len(self.noisy) != len(self.images):
            raise ValueError("This table needs a noisy capture of each image.")
        return self.each(self.noisy)

    @staticmethod
    def average(figures: Iterable[Figures]) -> Figures:
        """The mean of each figure."""
        listed = list(figures)
        return {
            key: fmean(one[key] for one in listed if key in one) for key in dict.fromkeys(k for f in listed for k in f)
        }
