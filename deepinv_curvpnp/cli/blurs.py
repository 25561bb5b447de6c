"""From the ``--kernel`` option to the kernel of one file."""

import warnings
from argparse import Namespace

import torch
from torch import Tensor

from ..blur import FAMILIES
from ..files.header import Header
from ..physics import as_kernel, microscope_kernel
from .axes import Stack
from .kernels import Kernel, Optics

_SQUARE = 0.02  # by how much the sides of a pixel may differ


class Blurs:
    """Checks what it can when it is made. A stack or a microscope's optics mean something only beside a file."""

    def __init__(self, arguments: Namespace, kernel: Kernel | None) -> None:
        self.arguments, self.source = arguments, kernel
        #: Whether the kernel is to be found in each picture.
        self.estimated = arguments.command == "deblur" and (
            kernel is None or (isinstance(kernel, str) and kernel.lower() in FAMILIES)
        )
        self._fixed = None
        if not (kernel is None or self.estimated or isinstance(kernel, Optics) or getattr(kernel, "ndim", 0) == 4):
            try:
                self._fixed = self._turned(as_kernel(kernel))
            except ValueError as error:
                raise ValueError(f"--kernel {arguments.kernel}: {error}") from error

    def of(self, header: Header, stack: Stack | None) -> Tensor | str | None:
        """The ``kernel`` argument for a file, whose pages are volumes if it has a ``stack``."""
        source, deep = self.source, stack is not None and self.arguments.command == "deblur"
        if isinstance(source, Optics):
            return self._of_microscope(source, header, deep)
        if self._fixed is not None or source is None:
            return self._fixed
        if isinstance(source, str):
            return source
        if deep:
            return self._turned(as_kernel(source.swapaxes(0, 1), volume=True))
        if stack is not None:
            raise ValueError("upscale takes a volume slice by slice, so its kernel cannot be a stack.")
        if len(source) != header.shape[0]:
            advice = ": if its pages are planes, pass --axes Z" * (header.shape[0] > 1)
            raise ValueError(f"The kernel is a stack of {len(source)} planes, but this file has no Z axis{advice}.")
        if abs(source.sum((2, 3)) - 1).max() > 0.01:  # unlike those that --save-kernel wrote
            warnings.warn("Each page is deblurred with its own kernel. For a volume, pass --axes Z.", stacklevel=2)
        return self._turned(as_kernel(source))

    def _of_microscope(self, optics: Optics, header: Header, deep: bool) -> Tensor:
        steps = {axis: step.size for axis, step in header.spacing.items() if step.unit == "um"}
        if voxel := self.arguments.voxel:
            steps |= dict(zip("XYZ", (voxel[0], *voxel), strict=False))
        if not set("XYZ" if deep else "XY") <= set(steps):
            raise ValueError("The file does not give its voxels' size: pass --voxel PIXEL [STEP], in micrometres.")
        if abs(steps["X"] / steps["Y"] - 1) > _SQUARE:
            raise ValueError("A microscope's kernel is computed for square pixels only: give it as a file.")
        pixel, step = steps["X"] / self.arguments.factor, steps["Z"] if deep else None
        aperture, wavelength, index, confocal = optics
        return microscope_kernel(aperture, wavelength, pixel, step, index=index, confocal=confocal)

    def _turned(self, kernel: Tensor) -> Tensor:
        return torch.flip(kernel, tuple(range(2, kernel.ndim))) if self.arguments.flip_kernel else kernel
