"""The data step under photon noise."""

from collections.abc import Callable
from typing import NamedTuple

import deepinv as dinv
import torch
from torch import Tensor

from ...noise.level import STRONGEST_SIGMA
from ...noise.photons import ANSCOMBE, Photons, RootScale, light_ratio
from ...physics.convolution import Convolution
from ...physics.filters import gaussian_filter
from ...physics.kernels import total
from ...tiling import ALL, Index
from .base import DataStep
from .margin import MarginNoise
from .windowed import Windowed

_STEPS, _PREVIEW_STEPS = 80, 12  # of accelerated Richardson-Lucy: at most in a data step, and to preview the result
_SETTLED, _LOOK_EVERY = 0.02, 5  # a step ends when no root moves by more; stars take far longer than extended scenes
_FIRST_ERROR = 0.4  # of the schedule's, since a square root halves relative errors
_NOISE_GROWTH = 2.0  # how far noise alone raises the preview's peak
_WEIGHT = 2.8  # on alpha: 2 matches the loss of even noise, and a little more keeps smooth scenes free of texture
# A volume's kernel passes less and reaches further, so longer or bolder steps blow up what is barely seen.
_VOLUME_STEPS, _VOLUME_WEIGHT = 30, 4.0
_ROOM = 0.8  # of [0, 1] for that preview, since the result is brighter still
_LEAST_ROOT = 0.3  # half that of no light
_UNFAMILIARITY = 1.9  # at 1, the loop's network draws texture into smooth cells and rings around stars
_REACHED = 3e-3  # the steps do not amplify noise beyond what this alpha would
_TINY = 1e-3


class _Counts(NamedTuple):
    """The counts in one window of the measurement, whose mean is ``forward(z) + ground``."""

    operator: Convolution | dinv.physics.LinearPhysics
    forward: Callable[[Tensor], Tensor]
    adjoint: Callable[[Tensor], Tensor]
    counts: Tensor
    ground: Tensor
    seen: Tensor
    saturated: Tensor | None
    weight: Tensor  # how much of each pixel's light is measured
    absolute: Convolution | None  # the operator with its negative taps made positive, if it has any

    def mean(self, z: Tensor) -> Tensor:
        return (self.forward(z) + self.ground).clamp_min(_LEAST_ROOT**2)

    def observed(self, mean: Tensor) -> Tensor:
        return (
            self.counts
            if self.saturated is None
            else torch.where(self.saturated, self.counts.maximum(mean), self.counts)
        )

    def minimise(self, root: Tensor, alpha: Tensor, steps: int) -> Tensor:
        """The Poisson loss of ``u^2`` plus ``alpha |u - root|^2``: each step solves its EM surrogate exactly."""
        u, last, weight = root, root, self.weight
        for step in range(steps):
            z, last = torch.lerp(last, u, 1 + step / (step + 3)).maximum(u / 2).square(), u
            mean = self.mean(z)
            ratio = self.observed(mean) / mean
            if self.absolute is not None:  # where taps cancel, the loss curves more sharply than EM assumes
                weight = self.absolute.adjoint(self.seen * self.absolute.forward(z) / mean * ratio.clamp_min(1)).relu()
            expected, both = z * (weight + self.adjoint(self.seen * (ratio - 1))), weight + alpha
            centre = alpha * root / (2 * both)
            u = centre + torch.addcdiv(centre.square(), expected, both).clamp_min(_TINY**2).sqrt()
            if steps > _PREVIEW_STEPS and step % _LOOK_EVERY == _LOOK_EVERY - 1 and (u - last).abs().max() < _SETTLED:
                break
        return u


class PoissonStep(DataStep):
    r"""The loop runs on :math:`u = \sqrt{x}` in photons, where the noise is as even as the networks expect.

    The step minimises the exact Poisson loss of :math:`A u^2`, plus a multiple of :math:`\alpha \|u - v\|^2`.

    :param operator: a blur, or a physics with no negative entries.
    :param missing: the samples of ``y`` to leave out.
    :param saturated: those that only bound the light from below.
    """

    settles = False  # points of light go on growing

    def __init__(
        self,
        y: Tensor,
        photons: Photons,
        operator: Convolution | dinv.physics.LinearPhysics,
        missing: Tensor | None = None,
        saturated: Tensor | None = None,
    ) -> None:
        self.y, self.photons, self.operator, self.missing, self.saturated = y, photons, operator, missing, saturated
        self._steps, self._weight = _STEPS, _WEIGHT
        if isinstance(operator, Convolution) and y.ndim == 5:
            self._steps, self._weight, self.amplification = _VOLUME_STEPS, _VOLUME_WEIGHT, 1.0
        if isinstance(operator, Convolution):
            self._windows, self._noise = Windowed(operator), MarginNoise()
            self._gain = total(operator.kernel.detach())
            self._has_negative_taps = bool(operator.kernel.min() < 0)
            first = operator.interpolate(gaussian_filter(photons.counts(y), 1.0, 3)) / self._gain
        else:
            lit = operator.A(torch.ones_like(operator.A_adjoint(y)))
            if lit.is_complex() or lit.min() < -_TINY * lit.max():
                raise ValueError(f"{type(operator).__name__} gives negative or complex values, which no photons have.")
            self._gain = lit.square().sum() / lit.sum()
            sums, weights = (
                gaussian_filter(operator.A_adjoint(t), 1.25, 4) for t in (photons.counts(y) * (lit > 0), lit)
            )
            first = sums / weights.clamp_min(_TINY * weights.max())
        self._first = first.detach().clamp_min(_LEAST_ROOT**2).sqrt()
        with torch.no_grad():
            preview = self._solve(lambda part, at: part.minimise(self._first[at], y.new_tensor(_TINY), _PREVIEW_STEPS))
        axes = tuple(range(1, self._first.ndim))
        low = gaussian_filter(self._first, 2.0, 4).amin(axes, keepdim=True)
        preview = gaussian_filter(preview, 0.7, 2).maximum(low)
        # Peaks that have grown this far will go on growing, as stars do.
        before, after = ((t - low).amax(axes, keepdim=True).clamp_min(_TINY) for t in (self._first, preview))
        self.scale = RootScale.of(
            preview, _ROOM * ((before + _NOISE_GROWTH) / after).clamp(0.1, 1).square(), STRONGEST_SIGMA
        )
        super().__init__(y, self.scale.sigma)

    @property
    def familiar(self) -> bool:
        return self._first.ndim == 4

    @property
    def level(self) -> Tensor:
        return self.photons.level(self.y)

    @property
    def unfamiliarity(self) -> Tensor:
        return torch.full_like(self.sigma, _UNFAMILIARITY)

    def start(self) -> Tensor:
        return self.scale.enter(self._first)

    def first_error(self, sigma_0: float | Tensor) -> Tensor:
        return _FIRST_ERROR * super().first_error(sigma_0)

    def __call__(self, v: Tensor, alpha: Tensor, k: int) -> Tensor:
        root = self._root(v)

        def solve(part: _Counts, at: Index) -> Tensor:
            x = self.scale.enter(part.minimise(root[at], self._weight * alpha, self._steps))
            if not isinstance(part.operator, Convolution) or part.operator.padding != "valid":
                return x
            noise = self._noise(part.operator, part.seen, self.sigma, None, k, x.shape[1])
            return x + part.operator.periodic_response(noise, self._weight / 2 * alpha.clamp_min(_REACHED))

        return self._solve(solve)

    def highlights(self, x: Tensor, v: Tensor) -> Tensor:
        return (x - 1).relu()

    def from_image(self, x: Tensor) -> Tensor:
        return self.scale.enter((self.photons.counts(self._gain * x) / self._gain).clamp_min(_LEAST_ROOT**2).sqrt())

    def to_image(self, v: Tensor) -> Tensor:
        """Each neighbourhood gets back the light that was measured of it, since a square root biases the mean."""
        z = self._root(v).square()

        def conserved(part: _Counts, at: Index) -> Tensor:
            mean = part.mean(z[at])
            wanted, present = (part.adjoint(part.seen * t) for t in (part.observed(mean), mean))
            return z[at] * light_ratio(wanted, present)

        x = self.photons.brightness(self._gain * self._solve(conserved, signed=True)) / self._gain
        return self.photons.above_black(x, self.photons.black / self._gain)

    def _root(self, v: Tensor) -> Tensor:
        return self.scale.leave(v).maximum(_LEAST_ROOT / self._gain.sqrt())

    def _solve(self, function: Callable[[_Counts, Index], Tensor], signed: bool = False) -> Tensor:
        """Join ``function(counts, index into x)`` over the windows. Only a sum can take ``signed`` counts."""

        def window(part: Convolution | dinv.physics.LinearPhysics, at: Index, index: Index) -> Tensor:
            forward, adjoint = (
                (part.forward, part.adjoint) if isinstance(part, Convolution) else (part.A, part.A_adjoint)
            )
            counts = self.photons.counts(self.y[at])
            seen = torch.ones_like(counts) if self.missing is None else (~self.missing[at]).to(counts).expand_as(counts)
            weight = adjoint(seen).clamp_min(0)
            absolute = part.absolute if isinstance(part, Convolution) and self._has_negative_taps else None
            ground = counts.new_zeros(())
            if not isinstance(part, Convolution) or part.padding == "constant":  # some samples see less than others
                unlit = 1 - forward(torch.ones_like(weight)) / self._gain
                ground = (ANSCOMBE - self.photons.floor / self.photons.gain) * unlit
            saturated = None if self.saturated is None else self.saturated[at]
            return function(
                _Counts(
                    part,
                    forward,
                    adjoint,
                    counts if signed else counts.relu(),
                    ground,
                    seen,
                    saturated,
                    weight,
                    absolute,
                ),
                index,
            )

        return (
            self._windows.solve(window) if isinstance(self.operator, Convolution) else window(self.operator, ALL, ALL)
        )
