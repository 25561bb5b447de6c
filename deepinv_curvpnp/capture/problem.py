"""One picture to restore, its result, and the stages between them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from torch import Tensor

from ..blur import Estimate
from ..models import Networks
from ..noise.model import Camera, find_photons
from ..noise.photons import Photons


@dataclass(frozen=True)
class Problem:
    """A measurement of shape (1, C, H, W) or (1, C, D, H, W), and all that is known of it, in its own units."""

    y: Tensor
    kernel: Tensor | None = None
    factor: int = 1
    sigma: Tensor | None = None  #: A given noise level, as (1, 1, 1, 1) or as a map.
    camera: Camera | None = None  #: What was given of photon noise.
    missing: Tensor | None = None  #: The samples that show nothing of the scene.
    saturated: Tensor | None = None  #: The samples that only bound the light from below.
    #: Beyond this, and as far on the other side of 1/2, values are so far above the noise that they go around the
    #: networks.
    ceiling: float | None = None
    first_channel: bool = True  #: False for the later channels of an image whose channels are separate problems.
    doubt: float = 0.0  #: The error that an estimated kernel leaves in the blurred picture, as a noise level.
    contrast: float = 1.0  #: Of the picture's fainter half, as a share of an ordinary photograph's.
    found: Photons | None = None  #: The photon noise of the volume that this is a plane of.

    def without(self, samples: Tensor) -> "Problem":
        """With these samples missing too."""
        return replace(self, missing=samples if self.missing is None else samples | self.missing)

    def channel(self, index: int) -> "Problem":
        """One channel as a problem of its own."""
        y, kernel, missing = (
            t if t is None else t[:, index % t.shape[1], None] for t in (self.y, self.kernel, self.missing)
        )
        assert y is not None
        return replace(self, y=y, kernel=kernel, missing=missing, first_channel=index == 0)

    def plane(self, z: int) -> "Problem":
        """One plane of a volume as a picture."""
        missing, saturated = (
            t[:, :, z] if t is not None and t[:, :, z].any() else None for t in (self.missing, self.saturated)
        )
        found = self.found and Photons.like(self.y[:, :, z], *self.found[:3])._replace(correlated=self.found.correlated)
        return replace(self, y=self.y[:, :, z], missing=missing, saturated=saturated, found=found)

    def enlarged(self, t: Tensor) -> Tensor:
        """A picture or mask of any type on the result's grid, with each pixel repeated."""
        return t[..., None, :, None].expand(*t.shape[:-1], self.factor, -1, self.factor).flatten(-2).flatten(-3, -2)

    def within_range(self) -> Tensor:
        """The part of ``y`` that the networks see."""
        return self.y if self.ceiling is None else self.y.clamp(1 - self.ceiling, self.ceiling)

    def photons(self, networks: Networks | None) -> Photons | None:
        """The photon noise, given or found. A given level means even noise."""
        if self.found is not None or self.sigma is not None:
            return self.found
        return find_photons(self.y, networks, self.camera, self.missing)


@dataclass(frozen=True)
class Result:
    """A restored picture in the frame and the units of its problem."""

    x: Tensor
    sigma: float
    iterations: int
    uncertainty: Tensor | None = None
    camera: Camera | None = None  #: With photon noise.
    blur: Estimate | None = None  #: With an estimated kernel.
    outliers: int = 0
    value_range: tuple[float, float] = (0.0, 1.0)

    def mapped(self, image: Callable[[Tensor], Tensor], spread: Callable[[Tensor], Tensor]) -> "Result":
        """With one function applied to the picture, and another to its uncertainty."""
        uncertainty = None if self.uncertainty is None else spread(self.uncertainty)
        return replace(self, x=image(self.x), uncertainty=uncertainty)


Undo = Callable[[Result], Result]
#: Gives a simpler problem, and what turns its result into that of the original.
Stage = Callable[[Problem], tuple[Problem, Undo]]
#: Solves a problem on the scale [0, 1]. It may overwrite the measurement.
Solver = Callable[[Problem], Result]


def unchanged(result: Result) -> Result:
    """The undoing of a stage that has nothing to undo."""
    return result


def solve_through(stages: Sequence[Stage], solver: Solver, problem: Problem) -> Result:
    """Apply the stages in order, solve, and undo them in reverse."""
    undos = []
    for stage in stages:
        problem, undo = stage(problem)
        undos.append(undo)
    result = solver(problem)
    del problem
    while undos:
        result = undos.pop()(result)
    return result
