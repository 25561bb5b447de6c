"""The ``--kernel`` option, as far as it can be checked without torch."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..files.kernels import read_kernel
from .arguments import KERNEL_CHOICES


class Optics(NamedTuple):
    """A microscope, whose kernel depends on each file's voxels."""

    aperture: float
    wavelength: float
    immersion: float | None
    confocal: bool


#: A name such as ``disk:3``, a microscope, or a file's numbers.
Kernel = str | Optics | np.ndarray
#: Times its parameter, a named kernel has at least this many pixels along its longer side.
_LEAST_SIDE = {"gaussian": 6, "disk": 2, "airy": 8, "motion": 0.7}
_ANY_ENLARGEMENT = 128  # pixels a side: even an icon may be enlarged under a kernel of this size


def load_kernel(text: str) -> Kernel:
    """The name as it is, or else the numbers in the file."""
    if re.fullmatch(r"[A-Za-z]{2,}(:.*)?", text) and not Path(text).exists():
        return _optics(text) if text.partition(":")[0].lower() in ("widefield", "confocal") else text
    try:
        return read_kernel(Path(text))
    except FileNotFoundError as error:
        raise ValueError(f"There is no kernel file {text}. --kernel takes {KERNEL_CHOICES}.") from error
    except ValueError as error:
        raise ValueError(f"--kernel {text}: {error}") from error


def _optics(text: str) -> Optics:
    kind, _, numbers = text.lower().partition(":")
    if not re.fullmatch(r"\d*\.?\d+(,\d*\.?\d+){1,2}", numbers):
        raise ValueError(f"--kernel {text}: expected {kind}:APERTURE,NANOMETRES[,INDEX], such as {kind}:1.4,520.")
    aperture, wavelength, *index = map(float, numbers.split(","))
    return Optics(aperture, wavelength, index[0] if index else None, kind == "confocal")


def check_fits(kernel: Kernel, height: int, width: int, factor: int) -> None:
    """Refuse a kernel that is plainly larger than an image of this size, enlarged by ``factor``."""
    if isinstance(kernel, Optics) or getattr(kernel, "ndim", 0) == 4:  # a volume's is cut to fit
        return
    room = [max(side * factor, _ANY_ENLARGEMENT * (factor > 1)) for side in (height, width)]
    if isinstance(kernel, str):
        found = re.match(r"(\w+):\s*(\d+\.?\d*(?:[eE]\+?\d+)?)\s*(?:,|$)", kernel)
        least = _LEAST_SIDE.get(found[1].lower(), 0) * float(found[2]) - 1 if found else 0
        fits, name = least <= max(room), kernel
    else:
        rows, columns = kernel.shape[-2:]
        fits, name = rows <= room[0] and columns <= room[1], f"{rows}x{columns}"
    if not fits:
        raise ValueError(f"The kernel ({name}) is larger than the image ({height * factor}x{width * factor}).")
