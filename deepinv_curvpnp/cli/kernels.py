"""The ``--kernel`` option, as far as it can be checked without torch."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..files.kernels import read_kernel
from .arguments import KERNEL_CHOICES

#: A name such as ``disk:3``, or a file's numbers.
Kernel = str | np.ndarray


def load_kernel(text: str) -> Kernel:
    """The name as it is, or else the numbers in the file."""
    if re.fullmatch(r"[A-Za-z]{2,}(:.*)?", text) and not Path(text).exists():
        return text
    try:
        return read_kernel(Path(text))
    except FileNotFoundError as error:
        raise ValueError(f"There is no kernel file {text}. --kernel takes {KERNEL_CHOICES}.") from error
    except ValueError as error:
        raise ValueError(f"--kernel {text}: {error}") from error


def check_fits(kernel: Kernel, size: Sequence[int]) -> None:
    """Refuse a kernel that is plainly larger than an image of this height and width."""
    if isinstance(kernel, str):  # no shape is smaller than its parameter, measured along the diagonal
        found = re.match(r"\w+:\s*(\d+\.?\d*(?:[eE]\+?\d+)?)\s*(?:,|$)", kernel)
        fits, name = not found or float(found[1]) <= math.hypot(*size), kernel
    else:
        rows, columns = kernel.shape[-2:]
        fits, name = rows <= size[0] and columns <= size[1], f"{rows}x{columns}"
    if not fits:
        raise ValueError(f"The kernel ({name}) is larger than the image ({size[0]}x{size[1]}).")
