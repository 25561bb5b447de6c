"""Reconstructors."""

from .curvpnp import CurvPnP, Solution
from .data_steps import DataStep
from .dropout import DropoutDeconvolution, DropoutRecipe, Posterior
from .hqs import BlindHQS
from .step import AdaptiveDenoiser

__all__ = [
    "AdaptiveDenoiser",
    "BlindHQS",
    "CurvPnP",
    "DataStep",
    "DropoutDeconvolution",
    "DropoutRecipe",
    "Posterior",
    "Solution",
]
