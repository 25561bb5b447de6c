"""A folder of images as a dataset."""

import os
import threading
import warnings
from collections import OrderedDict
from pathlib import Path

import torch
from torch import Tensor

from ..capture.units import Span, find_range, to_unit
from ..files.images import find_images, read_header, read_image

_NARROW_SUFFIXES = (".png", ".tif", ".tiff", ".jpg", ".jpeg", ".webp", ".npy")
_WIDE_TYPES = ("float64", "int64", "uint64")
_cache_lock = threading.Lock()  # training on a GPU reads from several threads


class ImageFiles(torch.utils.data.Dataset[Tensor]):
    """The images under a folder, each as (C, H, W) on [0, 1]: its first page, without alpha.

    Files are decoded when asked for, so the folder may be larger than memory. Those that are too small or have no
    readable header are named in a warning and left out.

    :param least: the smallest side to accept.
    :param cache: the bytes of decoded images to keep.
    :param narrow: take only the files that version 0.1 read, which a checkpoint of that version was trained on.
    """

    def __init__(
        self, folder: str | os.PathLike[str], least: int = 1, cache: int = 2**30, narrow: bool = False
    ) -> None:
        if not Path(folder).is_dir():
            raise FileNotFoundError(f"There is no folder {folder}.")
        self.paths: list[Path] = []
        self.areas: list[int] = []
        for path in find_images(Path(folder)):
            try:
                if narrow and path.suffix.lower() not in _NARROW_SUFFIXES:
                    continue
                header = read_header(path)
                if narrow and path.suffix.lower() != ".npy" and header.dtype.name in _WIDE_TYPES:
                    continue
                header.check_size()
                if min(header.shape[2:]) < least:
                    raise ValueError(
                        f"It is {header.shape[2]}x{header.shape[3]}, and {least} pixels a side are needed."
                    )
            except (ValueError, OSError) as error:
                warnings.warn(f"Skipping {path}: {error}", stacklevel=2)
                continue
            self.paths.append(path)
            self.areas.append(header.shape[2] * header.shape[3])
        if not self.paths:
            raise ValueError(f"{folder} holds no usable images.")
        self._cache: OrderedDict[int, tuple[Tensor, Span]] = OrderedDict()
        self._room = cache

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Tensor:
        return to_unit(*self.stored(index))

    def stored(self, index: int) -> tuple[Tensor, Span]:
        """An image in its file's own type, and its black and white."""
        with _cache_lock:
            if index in self._cache:
                self._cache.move_to_end(index)
                return self._cache[index]
        try:
            pixels, header = read_image(self.paths[index])
            channels = 1 if header.planes > 1 else pixels.shape[1] - header.alpha
            image = torch.from_numpy(header.displayed(pixels[:1])[:, :channels].copy())
            found = image[0], find_range(image)
        except (ValueError, OSError) as error:
            raise ValueError(f"{self.paths[index]}: {error}") from error
        with _cache_lock:
            if index not in self._cache:
                self._cache[index], self._room = found, self._room - image.nbytes
            while self._room < 0 and len(self._cache) > 1:
                self._room += self._cache.popitem(last=False)[1][0].nbytes
        return found
