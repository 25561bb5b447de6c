"""One picture to restore, its result, and the stages between them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from torch import Tensor


@dataclass(frozen=True)
class Problem:
    """A measurement of shape (1, C, H, W), and all that is known of it, in its own units."""

    y: Tensor
    kernel: Tensor | None = None
    factor: int = 1
    sigma: Tensor | None = None  #: A given noise level, as (1, 1, 1, 1) or as a map.
    missing: Tensor | None = None  #: The samples that show nothing of the scene.
    saturated: Tensor | None = None  #: The samples that only bound the light from below.


@dataclass(frozen=True)
class Result:
    """A restored picture in the frame and the units of its problem."""

    x: Tensor
    sigma: float
    iterations: int
    uncertainty: Tensor | None = None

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
