"""Reconstructors."""

from .curvpnp import CurvPnP, Solution
from .dropout import DropoutDeconvolution, DropoutRecipe, Posterior
from .hqs import BlindHQS

__all__ = ["BlindHQS", "CurvPnP", "DropoutDeconvolution", "DropoutRecipe", "Posterior", "Solution"]
