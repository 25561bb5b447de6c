"""The inverse problems that the loop is trained on, each with the data step that inference gives it.

Where inference would ask a network about the noise, a task is told what was drawn, a little wrongly. So no weights are
read.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import deepinv as dinv
import torch
from deepinv.physics.generator import GaussianMaskGenerator
from torch import Tensor

from ..capture.problem import Problem
from ..capture.saturation import with_saturation
from ..models import Networks
from ..noise.correlation import CorrelatedNoise
from ..noise.model import PhotonNoise
from ..optim.data_steps import DataStep, OpenBoundaryStep
from ..optim.setup import Noise, data_step_for
from ..physics import Blur, Downsampling, bicubic_kernel
from ..physics.convolution import Convolution, crop
from ..physics.linear import LinearOperator, each_image
from .draws import is_grey, log_uniform, rms, rounded, sometimes, uniform, white_like
from .kernels import WIDEST, as_estimated, random_kernels
from .noise import CameraNoise
from .scenes import grey, with_lamps, with_phase, with_stars

#: The least side of a crop: it holds a kernel, and divides by every factor and by 8.
LEAST_PATCH = 48
_FACTORS = (0.56, 0.18, 0.12, 0.14)  # the chance of a blur, and of a reduction by 2, 3 and 4
_NARROWEST = 7  # side of a kernel with open borders; the widest leaves half of the crop measured
_PHOTONS = (4.0, 4000.0)  # at white: from where single ones show, to where the noise is about 3/255
_READ_NOISE = 3.0  # at most, in photons
_ACCELERATIONS = (2, 4, 6)  # of MRI
_ANGLES = (0.15, 0.6)  # of CT, for each pixel of the side: from strong streaks to faint ones


@dataclass(frozen=True)
class Task:
    """A batch of measurements, and the scenes behind them."""

    scene: Tensor
    step: DataStep
    #: Cuts off the margin that was hardly measured, as inference does.
    frame: Callable[[Tensor], Tensor] = Tensor.contiguous

    def view(self, v: Tensor) -> Tensor:
        """The part of the loop's variable that the denoiser answers for: the frame, without the highlights."""
        highlights = self.step.highlights(v, v)
        return self.frame(v if highlights is None else v - highlights)

    @property
    def target(self) -> Tensor:
        """What the denoiser should give, in the step's own domain."""
        return self.view(self.step.from_image(self.scene))


def _periodic(x: Tensor) -> Task:
    factor, level = _factor(), _level(x)
    x = crop(x, [x.shape[-1] - x.shape[-1] % math.lcm(8, factor)] * 2)
    kernel = random_kernels(x, factor)
    y = _in_a_file(Convolution(kernel, x.shape[2:], factor).forward(x), level)
    return Task(x, _step(y, Downsampling(x.shape[1:], kernel, factor, device=x.device), _as_read(level)))


def _masked(x: Tensor) -> Task:
    holes = (torch.rand_like(x[:, :1]) < uniform(x, 0.3, 0.9)).expand_as(x).to(x)
    bayer = dinv.physics.Demosaicing((3, *x.shape[-2:]), device=x.device).mask[:, torch.arange(x.shape[1]) % 3]
    mask, level = torch.where(is_grey(x), holes, sometimes(0.5, bayer, holes)), _level(x)
    physics = dinv.physics.Inpainting(x.shape[1:], mask, device=x.device)
    return Task(x, _step(mask * _in_a_file(x, level), physics, _as_read(level)))


def _open(x: Tensor, ceiling: float | None = None) -> Task:
    """White noise, and a scene that goes on past the borders."""
    (x, operator), level = _lens(x, _factor()), _level(x)
    clean = operator.forward(x)
    y = _in_a_file(clean, level) if ceiling is None else clean + level * white_like(clean)
    return Task(x, OpenBoundaryStep(y, _as_read(level), operator, level, ceiling=ceiling), operator.frame)


def _photograph(x: Tensor, estimated: bool = False) -> Task:
    """A camera's noise and clipping, and perhaps a kernel that is not quite the true one."""
    x, operator = _lens(x, 1 if estimated else _factor())
    clean, doubt = operator.forward(x).clamp(0, 1), torch.zeros_like(x[:, 0, 0, 0])
    if estimated:
        operator = Convolution(as_estimated(operator.kernel), operator.shape, padding="valid")
        doubt = rms(operator.forward(x).clamp(0, 1) - clean).flatten()
    pictures = clean if x.shape[1] == 3 else clean.flatten(0, 1)[:, None]  # a camera has three channels, or one
    y = CameraNoise()(pictures).reshape(clean.shape)
    noise, deblurring = _described(y - clean), operator.factor == 1
    sigma = _as_read(noise.effective.maximum(doubt) if deblurring else noise.level)
    saturated = with_saturation(Problem(y))[0].saturated
    dither = noise.dither(sigma) if deblurring else 0.0
    return Task(x, OpenBoundaryStep(y, sigma, operator, noise.white, None, saturated, dither), operator.frame)


def _photons(x: Tensor) -> Task:
    x, operator = _lens(x, 1)
    gain = 1 / log_uniform(x, *_PHOTONS).flatten()
    noise = PhotonNoise(gain, gain * uniform(x, 0, _READ_NOISE).flatten()).to(x.device)
    y = noise(operator.forward(x))
    y = torch.where(is_grey(x), y[:, :1], y)
    return Task(x, _step(y, Blur(operator.kernel, padding="valid", device=x.device), noise), operator.frame)


def _mri(x: Tensor) -> Task:
    x, acceleration = with_phase(x), _ACCELERATIONS[int(torch.randint(len(_ACCELERATIONS), ()))]
    masks = GaussianMaskGenerator(x.shape[1:], acceleration=acceleration, rng=torch.Generator())
    mask = masks.step(len(x), seed=int(torch.randint(2**62, ())))["mask"]
    return _scanned(x, dinv.physics.MRI(mask.to(x), x.shape[1:], device=x.device))


def _ct(x: Tensor) -> Task:
    angles = round(x.shape[-1] * float(torch.empty(()).uniform_(*_ANGLES)))
    return _scanned(grey(x), dinv.physics.Tomography(angles, x.shape[-1], normalize=False, device=x.device))


#: Each kind of task, and its share of the batches. Half go to the plain problems that most results are quoted on.
KINDS: dict[str, tuple[float, Callable[[Tensor], Task]]] = {
    "periodic": (0.22, _periodic),
    "masks": (0.06, _masked),
    "open borders": (0.22, _open),
    "camera noise": (0.10, _photograph),
    "estimated kernels": (0.08, partial(_photograph, estimated=True)),
    "saturation": (0.07, lambda x: _photograph(with_lamps(x))),
    "photon noise": (0.09, _photons),
    "stars, photon noise": (0.04, lambda x: _photons(with_stars(x))),
    "stars, even noise": (0.02, lambda x: _open(with_stars(x), ceiling=1.0)),
    "MRI": (0.06, _mri),
    "CT": (0.04, _ct),
}


def random_task(x: Tensor) -> Task:
    """One kind of task for a batch of clean crops."""
    shares, makers = zip(*KINDS.values(), strict=True)
    return makers[int(torch.tensor(shares).multinomial(1))](x)


def _step(y: Tensor, physics: dinv.physics.LinearPhysics, noise: Noise) -> DataStep:
    return data_step_for(y, physics, noise, Networks())  # which loads no network when it is told the noise


def _scanned(x: Tensor, physics: dinv.physics.LinearPhysics) -> Task:
    """The noise is scaled by the operator's gain, as the loop scales the measurement."""
    operator = LinearOperator(physics, physics.A(x))
    level, gain = _level(x).flatten(), operator.gain
    noise = each_image(gain * level, operator.y) * torch.randn_like(operator.y) * operator.seen
    return Task(x, _step(operator.unflatten(operator.y + noise), physics, gain * _as_read(level)))


def _lens(x: Tensor, factor: int) -> tuple[Tensor, Convolution]:
    """A convolution with open borders, and as much of ``x`` as gives whole samples."""
    side = bicubic_kernel(factor).shape[-1]
    if factor == 1:
        side = int(torch.randint(_NARROWEST, min(WIDEST, x.shape[-1] // 2) + 1, ())) | 1
    x = crop(x, [length - (length - side + 1) % factor for length in x.shape[2:]])
    return x, Convolution(random_kernels(x, factor, side), x.shape[2:], factor, "valid")


def _factor() -> int:
    return 1 + int(torch.tensor(_FACTORS).multinomial(1))


def _level(x: Tensor) -> Tensor:
    """Of white noise: up to 26/255, and sometimes next to none."""
    return sometimes(0.15, log_uniform(x, 0.1, 2), log_uniform(x, 1.8, 26)) / 255


def _as_read(level: Tensor) -> Tensor:
    """As an estimator gives a level, of shape (B,): within 5%, and never below a fraction of a grey step."""
    return (level.view(-1, 1, 1, 1).hypot(uniform(level, 0.2, 0.9) / 255) * uniform(level, 0.95, 1.05)).flatten()


def _in_a_file(clean: Tensor, level: Tensor) -> Tensor:
    """With white noise, and sometimes in 8 bits."""
    y = clean + level * white_like(clean)
    return sometimes(0.3, rounded(y.clamp(0, 1)), y)


def _described(noise: Tensor) -> CorrelatedNoise:
    """The white part of noise is what its finest diagonal detail shows."""
    brightness = noise.mean(1, keepdim=True)
    finest = brightness.diff(dim=-1).diff(dim=-2) / 2
    return CorrelatedNoise.of(rms(noise).flatten(), rms(brightness).flatten(), rms(finest).flatten())
