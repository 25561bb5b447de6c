"""The loop's start and data step, for each kind of physics and noise."""

from .base import DataStep
from .choice import checked_measurement, make_data_step
from .open_boundary import OpenBoundaryStep
from .poisson import PoissonStep
from .pre_denoised import PreDenoisedStep

__all__ = ["DataStep", "OpenBoundaryStep", "PoissonStep", "PreDenoisedStep", "checked_measurement", "make_data_step"]
