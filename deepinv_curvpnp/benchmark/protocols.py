"""How a test problem is made and scored."""

import math
from dataclasses import dataclass
from pathlib import Path

import deepinv as dinv
import torch
import torch.nn.functional as F
from torch import Tensor

from ..capture.units import luma
from ..files.kernels import read_kernel
from ..physics import Downsampling, as_kernel, bicubic_kernel
from ..physics.convolution import Convolution
from ..physics.kernels import cubic

_Y = (65.481, 128.553, 24.966)


@dataclass(frozen=True)
class Case:
    """White noise of ``noise``/255, after a periodic blur and subsampling if there is a ``kernel``."""

    noise: float
    kernel: str | None = None  #: ``bicubic``, a named kernel, or a file's stem in the folder of kernels.
    factor: int = 1
    border: int = 0  #: Pixels left out of the score.
    grey: bool = False

    @property
    def name(self) -> str:
        parts = ["grey" * self.grey, self.kernel, f"x{self.factor}" * (self.factor > 1), f"noise {self.noise:g}"]
        return ", ".join(filter(None, parts))

    def problem(self, x: Tensor, kernels: Path | None) -> tuple[Tensor, Tensor, dinv.physics.LinearPhysics]:
        """The truth, the measurement and the physics. The noise is seeded, and neither clipped nor rounded."""
        x = luma(x) if self.grey else x
        physics, clean = dinv.physics.Denoising(), x
        if self.kernel:
            unit = math.lcm(8, self.factor)
            x, kernel = x[..., : x.shape[-2] // unit * unit, : x.shape[-1] // unit * unit], self.filter(kernels).to(x)
            physics = Downsampling(x.shape[1:], kernel, self.factor, device=x.device)
            clean = Convolution(kernel, x.shape[-2:], self.factor).forward(x)
        return x, self.noisy(clean), physics

    def noisy(self, clean: Tensor) -> Tensor:
        """With the case's noise."""
        return clean + self.noise / 255 * torch.randn(clean.shape, generator=torch.Generator().manual_seed(0)).to(clean)

    def filter(self, kernels: Path | None) -> Tensor:
        """The case's kernel."""
        assert self.kernel
        if self.kernel == "bicubic":
            return bicubic_kernel(self.factor)
        if ":" in self.kernel:
            return as_kernel(self.kernel)
        if kernels is None or not (path := kernels / f"{self.kernel}.npy").is_file():
            raise FileNotFoundError(f"This table needs a folder of kernels with {self.kernel}.npy.")
        return as_kernel(read_kernel(path))


def stored(x: Tensor) -> Tensor:
    """As an 8-bit file would hold it."""
    return (255 * x.clamp(0, 1)).round() / 255


def scores(result: Tensor, x: Tensor, border: int = 0) -> dict[str, float]:
    """PSNR and SSIM of the result as an 8-bit file would hold it, and the PSNR of its Y channel."""
    inside = (..., slice(border, x.shape[-2] - border), slice(border, x.shape[-1] - border))
    result, x, psnr = stored(result)[inside], x[inside], dinv.metric.PSNR()
    y_channels = (luma(t, _Y) / 255 if t.shape[1] == 3 else t for t in (result, x))
    return {"psnr": psnr(result, x).item(), "ssim": dinv.metric.SSIM()(result, x).item(), "y": psnr(*y_channels).item()}


def middle(x: Tensor, side: int) -> Tensor:
    """The middle square of this side, or as much of it as there is."""
    top, left = (max(0, length - side) // 2 for length in x.shape[-2:])
    return x[..., top : top + side, left : left + side]


def raw_psnr(result: Tensor, x: Tensor, peak: float = 1.0) -> float:
    """The PSNR with nothing clipped or rounded."""
    return -10 * ((result - x) / peak).square().mean().log10().item()


def aligned_psnr(result: Tensor, x: Tensor, border: int) -> float:
    """The PSNR under the best shift in quarter pixels, since a kernel is known only up to one (Levin et al., 2009).

    :param border: the pixels left out at each side, and the largest shift.
    """
    result, x, inside = result.clamp(0, 1).cpu(), x.cpu(), (..., slice(border, -border), slice(border, -border))
    truth = F.pad(x[inside] - x[inside].mean(), [border] * 4)

    def correlated(a: Tensor, b: Tensor) -> Tensor:
        return torch.fft.irfft2(torch.fft.rfft2(a) * torch.fft.rfft2(b).conj(), x.shape[-2:]).sum((0, 1))

    centred, window = result - x[inside].mean(), F.pad(torch.ones_like(x[inside]), [border] * 4)
    errors = (correlated(window, centred.square()) - 2 * correlated(truth, centred)).roll((border, border), (0, 1))
    row, column = divmod(int(errors[: 2 * border + 1, : 2 * border + 1].argmin()), 2 * border + 1)
    result, quarters = result.roll((row - border, column - border), (-2, -1)), [n / 4 for n in range(-3, 4)]

    def moved(image: Tensor, shift: float, axis: int) -> Tensor:
        return sum((cubic(torch.tensor(n - shift)) * image.roll(n, axis) for n in range(-2, 3)), torch.zeros(()))

    rows = (moved(result, shift, -2) for shift in quarters)
    least = min((moved(image, shift, -1) - x)[inside].square().mean().item() for image in rows for shift in quarters)
    return -10 * math.log10(max(least, 1e-12))
